# The mobile_robot problem on a differential-drive base. It follows the path on /plan, and keeps
# clear of the point on /obstacle. Both must be in the odometry's frame.
states:
  x: {topic: /odom, type: Odometry, field: pose.pose.position.x}
  y: {topic: /odom, type: Odometry, field: pose.pose.position.y}
  heading: {topic: /odom, type: Odometry, field: yaw}
references:
  # `speed`, in m/s, is for a path whose poses have no times.
  x: {topic: /plan, type: Path, field: pose.position.x, speed: 0.5}
  y: {topic: /plan, type: Path, field: pose.position.y}
signals:
  # Nothing is commanded until the first obstacle has come, and the last one is held.
  # For a tracker that repeats itself, add `timeout: 1` to stop when it falls silent.
  obstacle_x: {topic: /obstacle, type: PointStamped, field: point.x}
  obstacle_y: {topic: /obstacle, type: PointStamped, field: point.y}
inputs:
  # Before Jazzy a base takes {type: Twist, field: linear.x}.
  speed: {topic: /cmd_vel, type: TwistStamped, field: twist.linear.x}
  turn: {topic: /cmd_vel, type: TwistStamped, field: twist.angular.z}
