"""The MPC's solver: sequential quadratic programming, stage by stage, written as kernels.

`stage` holds the algebra of one stage, `qp` the subproblem over the horizon, `sqp` the iteration.
"""
