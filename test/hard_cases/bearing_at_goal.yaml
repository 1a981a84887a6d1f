# A robot that faces its goal, the origin, where the bearing has no derivative. It should arrive.
step: 0.1
horizon: 25
states:
  x: {range: [-2, 2], start: -1}
  y: {range: [-2, 2], start: 0.5}
  heading: {range: [-pi, pi], angle: true}
inputs:
  speed: {limits: [-1, 1]}
  turn: {limits: [-2, 2]}
outputs:
  bearing: {formula: "atan2(-y, -x) - heading", range: [-pi, pi], angle: true}
dynamics: {x: speed * cos(heading), y: speed * sin(heading), heading: turn}
cost:
  track: {x: 5, y: 5, bearing: 0.5}
  effort: {speed: 0.1, turn: 0.1}
