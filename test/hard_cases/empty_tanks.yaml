# Two draining tanks, filled from empty.
# With the reference 0.5, the stage cost summed over 80 steps should be about 41.57.
step: 1
horizon: 20
states:
  upper: {range: [0, 1], limits: [0, 1]}
  lower: {range: [0, 1], limits: [0, 1]}
inputs:
  pump: {limits: [0, 1], rate: 0.1}
references:
  lower: {range: [0.2, 0.8], hold: 150}
dynamics:
  upper: 0.08 * pump - 0.04 * sqrt(upper)
  lower: 0.04 * sqrt(upper) - 0.04 * sqrt(lower)
cost:
  track: {lower: 10}
  move: {pump: 0.1}
