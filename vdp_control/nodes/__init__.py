"""The six ROS nodes and the graph that joins them."""
