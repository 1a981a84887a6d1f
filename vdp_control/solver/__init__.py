"""The MPC's solver: sequential quadratic programming, stage by stage, written as kernels.

`stage` is the algebra of one stage, and `qp` the subproblem over the horizon. `plan` starts and
linearises the trajectory, `merit` judges a step, and `sqp` is the iteration that joins them.
"""
