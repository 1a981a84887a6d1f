# A two-wheeled robot whose goal lies exactly beside it.
# With the reference x=0,y=1, the stage cost summed over 80 steps should be about 6.57.
step: 0.2
horizon: 25
states:
  x: {range: [-2, 2]}
  y: {range: [-2, 2]}
  heading: {range: [-pi, pi]}
inputs:
  speed: {limits: [-0.3, 0.6]}
  turn: {limits: [-1.5, 1.5]}
references:
  x: {range: [-1.5, 1.5], hold: 12}
  y: {range: [-1.5, 1.5], hold: 12}
dynamics:
  x: speed * cos(heading)
  y: speed * sin(heading)
  heading: turn
cost:
  track: {x: 1, y: 1}
  terminal: {x: 5, y: 5}
  effort: {speed: 0.1, turn: 0.05}
