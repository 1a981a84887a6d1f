"""Controllers, the loop around them, and the simulator."""
