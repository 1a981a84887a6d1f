# The set point is 0.05 for 100 steps, which empties the tanks, then 0.5 for 100.
# The level should end at 0.5.
step: 1
horizon: 20
states:
  upper: {range: [0, 1], limits: [-inf, 1], start: 0.8}
  lower: {range: [0, 1], limits: [-inf, 1], start: 0.8}
inputs:
  pump: {limits: [0, 1], rate: 0.1, start: 0.45}
references:
  lower: {range: [0.2, 0.8], hold: 150}
dynamics:
  upper: 0.08 * pump - 0.04 * sqrt(max(upper, 0))
  lower: 0.04 * sqrt(max(upper, 0)) - 0.04 * sqrt(max(lower, 0))
cost:
  track: {lower: 10}
  move: {pump: 0.1}
