# A hovering rotor whose only input weight is on effort.
# With the reference 1, the stage cost summed over 80 steps should be about 83.96.
step: 0.05
horizon: 30
states:
  height: {range: [-1, 3]}
  climb: {range: [-3, 3]}
inputs:
  rotor: {limits: [0, 1000], start: 626}
references:
  height: {range: [0.5, 2], hold: 4}
dynamics:
  height: climb
  climb: 2.5e-5 * rotor^2 - 9.81
cost:
  track: {height: 10, climb: 1}
  effort: {rotor: 1e-7}
