"""ROS messages as bytes, and the wiring that maps their fields to a problem's names."""
