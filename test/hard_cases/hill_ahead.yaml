# A point mass exactly in line with a hill of cost, which has no slope to either side.
# With the reference x=2,y=0, going round costs about 285.4 over 150 steps, and going over 439.3.
step: 0.1
horizon: 30
states:
  x: {range: [-3, 3], start: -2}
  y: {range: [-3, 3]}
  vx: {range: [-1, 1], limits: [-1, 1]}
  vy: {range: [-1, 1], limits: [-1, 1]}
inputs:
  ax: {limits: [-2, 2]}
  ay: {limits: [-2, 2]}
outputs:
  hill: {formula: exp(-(x^2 + y^2) / 0.5), range: [0, 1]}
references:
  x: {range: [-2, 2], hold: 10}
  y: {range: [-2, 2], hold: 10}
dynamics: {x: vx, y: vy, vx: ax, vy: ay}
cost:
  track: {hill: 20, x: 1, y: 1}
  effort: {ax: 0.05, ay: 0.05}
