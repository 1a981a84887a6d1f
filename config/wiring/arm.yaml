# The arm problem on ros2_control, with a joint state broadcaster and an effort controller whose
# joints are [shoulder, elbow]. The problem's references are the tip's coordinates, so a
# trajectory's `joint_names` are tip_x and tip_z, and its positions are in metres.
states:
  shoulder: {topic: /joint_states, type: JointState, joint: shoulder, field: position}
  elbow: {topic: /joint_states, type: JointState, joint: elbow, field: position}
  shoulder_rate: {topic: /joint_states, type: JointState, joint: shoulder, field: velocity}
  elbow_rate: {topic: /joint_states, type: JointState, joint: elbow, field: velocity}
references:
  tip_x: {topic: /joint_trajectory, type: JointTrajectory, joint: tip_x, field: positions}
  tip_z: {topic: /joint_trajectory, type: JointTrajectory, joint: tip_z, field: positions}
signals:
  payload: {topic: /payload, type: Float64, initial: 0.3}  # kilograms
inputs:
  shoulder_torque: {topic: /effort_controller/commands, type: Float64MultiArray, index: 0}
  elbow_torque: {topic: /effort_controller/commands, type: Float64MultiArray, index: 1}
