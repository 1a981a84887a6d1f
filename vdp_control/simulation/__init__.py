"""A simulated plant, what it is asked to follow, and the record of its runs."""
