# The cart_pole problem on ros2_control, with a joint state broadcaster and an effort controller.
# The pole's encoder reads 0 when it hangs down, and the model's angle is 0 when it stands up.
states:
  position: {topic: /joint_states, type: JointState, joint: slider, field: position}
  angle: {topic: /joint_states, type: JointState, joint: hinge, field: position, offset: -pi}
  speed: {topic: /joint_states, type: JointState, joint: slider, field: velocity}
  spin: {topic: /joint_states, type: JointState, joint: hinge, field: velocity}
references:
  position: {topic: /target_mm, type: Float64, scale: 0.001}
inputs:
  force: {topic: /effort_controller/commands, type: Float64MultiArray, index: 0}
