"""The MPC's solver: sequential quadratic programming, stage by stage, written as kernels.

`structure` says which costs and limits exist, `stage` is the algebra of one stage, and `qp` the
subproblem over the horizon. `trajectory` starts and linearises the plan, `merit` judges a step, and
`sqp` is the iteration that joins them.
"""
