# Every part of an input: sensors, and signals that are previewed, estimated and supplied.
name: hoist
step: 0.05
horizon: 15
states:
  h: {range: [-1, 1], limits: [-1.1, 1.1]}
  v: {range: [-1, 1], limits: [-1.2, 1.2], soft: 100}
inputs:
  f: {limits: [0, 40], safe: 15, rate: 200, trim: 15, start: 15}
signals:
  wind: {range: [-1, 1], preview: true, hold: 2, rate: 1}
  mass: {range: [1, 2], estimate: true}
  drag: {range: [0.1, 0.3]}
sensors:
  height: {formula: h, noise: 0.002}
  distance: {formula: sqrt(1 + (h + 2)^2), noise: 0.01}
  speed: {formula: v, noise: 0.02}
references:
  h: {range: [-1, 1], hold: 2}
dynamics:
  h: v
  v: (f + wind - drag * v * abs(v)) / mass - 9.81
cost:
  track: {h: 10, v: 0.1}
  move: {f: 0.001}
