# A TurtleBot 3, for a problem with the states x, y and heading and the inputs speed and turn.
states:
  x: {topic: /odom, type: Odometry, field: pose.pose.position.x}
  y: {topic: /odom, type: Odometry, field: pose.pose.position.y}
  heading: {topic: /imu, type: Imu, field: yaw}
references:
  # To follow goals instead: {topic: /goal_pose, type: PoseStamped, field: pose.position.x}
  x: {constant: 0}
  y: {constant: 0}
inputs:
  # A base that takes stamped commands needs {type: TwistStamped, field: twist.linear.x}.
  speed: {topic: /cmd_vel, type: Twist, field: linear.x}
  turn: {topic: /cmd_vel, type: Twist, field: angular.z}
