# A Van der Pol plant that differs from its model, and a controller that makes up for it.
# ros2 launch vdp_control closed_loop.launch.py params_file:=simulation.yaml
plant_node:
  ros__parameters:
    parameters: {mu: 1.15}
    disturbance: {u: 0.1}
    noise: {x1: 1e-3, x2: 1e-3}
    delay: 0.5
reference_node:
  ros__parameters:
    reference: "steps(0: 0.5, 30: -0.5)"
/**:
  ros__parameters:
    compensate_delay: 0.5
    estimate_disturbance: true
