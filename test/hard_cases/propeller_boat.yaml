# Thrust is n*|n|, from a stopped propeller.
# With the reference 1, the stage cost summed over 80 steps should be about 19.57.
step: 0.2
horizon: 15
states:
  surge: {range: [-2, 2]}
inputs:
  n: {limits: [-20, 30]}
references:
  surge: {range: [0.3, 1.5], hold: 10}
dynamics:
  surge: 0.004 * n * abs(n) - 0.2 * surge - 0.5 * surge * abs(surge)
cost:
  track: {surge: 10}
  move: {n: 0.01}
