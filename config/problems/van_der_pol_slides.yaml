# The slides' variant of the oscillator: the input enters with a minus sign, and the states
# are limited to ±3.
name: van_der_pol_slides
step: 0.5
horizon: 5
substeps: 4
parameters: {mu: 1.0}
states:
  x1: {range: [-2, 2], limits: [-3, 3], start: 1}
  x2: {range: [-2, 2], limits: [-3, 3]}
inputs:
  u: {limits: [-1, 1], safe: 0}
references:
  x1: {range: [-1, 1], hold: 10}
dynamics:
  x1: x2
  x2: mu * (1 - x1**2) * x2 - x1 - u
cost:
  track: {x1: 1}
  move: {u: 0.1}
