# ros2 launch vdp_control deploy.launch.py model:=model.onnx params_file:=deploy.yaml
# docs/ros.md lists every parameter.
nn_node:
  ros__parameters:
    guard: mpc                  # or safe, where the computer cannot afford the MPC
    compensate_delay: 0         # seconds from a measurement to its command acting
    estimate_disturbance: false
    priority: 0                 # 1 to 99 for SCHED_FIFO
    lock_memory: false
