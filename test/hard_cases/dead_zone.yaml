# A motor that ignores the first fifth of its throttle.
# With the reference 1, the stage cost summed over 80 steps should be about 1.64.
step: 0.1
horizon: 15
states:
  v: {range: [-2, 2]}
inputs:
  throttle: {limits: [-1, 1]}
references:
  v: {range: [-1.5, 1.5], hold: 4}
dynamics:
  v: 5 * (max(throttle - 0.2, 0) + min(throttle + 0.2, 0)) - 2 * v
cost:
  track: {v: 1}
  move: {throttle: 0.1}
