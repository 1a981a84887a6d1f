# The drone problem with an Odometry whose z is up, and a thrust in newtons for each rotor.
# An Odometry's twist is in the body's frame. The model has its linear velocity in the world's.
states:
  x: {topic: /odom, type: Odometry, field: pose.pose.position.x}
  y: {topic: /odom, type: Odometry, field: pose.pose.position.y}
  z: {topic: /odom, type: Odometry, field: pose.pose.position.z}
  vx: {topic: /odom, type: Odometry, field: twist.twist.linear.x, world: true}
  vy: {topic: /odom, type: Odometry, field: twist.twist.linear.y, world: true}
  vz: {topic: /odom, type: Odometry, field: twist.twist.linear.z, world: true}
  qw: {topic: /odom, type: Odometry, field: pose.pose.orientation.w}
  qx: {topic: /odom, type: Odometry, field: pose.pose.orientation.x}
  qy: {topic: /odom, type: Odometry, field: pose.pose.orientation.y}
  qz: {topic: /odom, type: Odometry, field: pose.pose.orientation.z}
  wx: {topic: /odom, type: Odometry, field: twist.twist.angular.x}
  wy: {topic: /odom, type: Odometry, field: twist.twist.angular.y}
  wz: {topic: /odom, type: Odometry, field: twist.twist.angular.z}
references:
  x: {topic: /plan, type: Path, field: pose.position.x, speed: 1}
  y: {topic: /plan, type: Path, field: pose.position.y}
  z: {topic: /plan, type: Path, field: pose.position.z}
signals:
  mass: {topic: /mass, type: Float64, initial: 1}  # kilograms
inputs:
  f1: {topic: /rotor_thrusts, type: Float64MultiArray, index: 0}
  f2: {topic: /rotor_thrusts, type: Float64MultiArray, index: 1}
  f3: {topic: /rotor_thrusts, type: Float64MultiArray, index: 2}
  f4: {topic: /rotor_thrusts, type: Float64MultiArray, index: 3}
