# Every key of the first release's format. Later releases must read it the same: never edit it.
name: driven pendulum
step: 0.05
horizon: 12
substeps: 2
parameters: {g: 9.81, ℓ: 1/2, b: 1e-1}
states:
  θ: {range: [-pi/4, pi/4], limits: [-1, .inf], start: 0.25}
  ω: {range: [-2, 2]}
inputs:
  torque: {limits: [-20, 20], rate: 100, trim: 1, start: 2, safe: 0}
references:
  θ: {range: [-0.5, 0.5], hold: 2}
definitions:
  gravity: -g / ℓ * sin(θ)
dynamics:
  ω: gravity - b * ω^3 + torque
  θ: ω
cost:
  track: {θ: 10}
  move: {torque: 1e-3}
  effort: {torque: 1e-4}
  terminal: {θ: 20, ω: 1}
