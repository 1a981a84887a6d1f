# Quadratic drag, from rest, where the derivative of the speed is 0/0.
# With the reference x=2,y=1, the stage cost summed over 80 steps should be about 41.42.
step: 0.1
horizon: 20
states:
  x: {range: [-5, 5]}
  y: {range: [-5, 5]}
  vx: {range: [-3, 3]}
  vy: {range: [-3, 3]}
inputs:
  fx: {limits: [-4, 4]}
  fy: {limits: [-4, 4]}
references:
  x: {range: [-3, 3], hold: 6}
  y: {range: [-3, 3], hold: 6}
definitions:
  speed: sqrt(vx^2 + vy^2)
dynamics:
  x: vx
  y: vy
  vx: fx - 0.3 * speed * vx
  vy: fy - 0.3 * speed * vy
cost:
  track: {x: 1, y: 1, vx: 0.1, vy: 0.1}
  effort: {fx: 0.05, fy: 0.05}
