# A TurtleBot 3, for a problem with the states x, y and heading and the inputs speed and turn.
# All three come from the odometry, which zeroes its yaw at start-up where the IMU does not.
states:
  x: {topic: /odom, type: Odometry, field: pose.pose.position.x}
  y: {topic: /odom, type: Odometry, field: pose.pose.position.y}
  heading: {topic: /odom, type: Odometry, field: yaw}
references:
  # To follow goals in the odom frame: {topic: /goal_pose, type: PoseStamped, field: pose.position.x}
  x: {constant: 0}
  y: {constant: 0}
inputs:
  # Before Jazzy the base takes {type: Twist, field: linear.x}.
  speed: {topic: /cmd_vel, type: TwistStamped, field: twist.linear.x}
  turn: {topic: /cmd_vel, type: TwistStamped, field: twist.angular.z}
