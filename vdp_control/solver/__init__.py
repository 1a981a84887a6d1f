"""The MPC's solver: sequential quadratic programming, stage by stage, written as kernels.

`sqp` is the whole: `trajectory` starts the plan, `iteration` takes it to a local minimum with steps
that `merit` judges, and `restarts` looks for a better one from `random_starts`. If that does
not settle, the `incumbent` can stay. Each step solves the `qp`, by `active_set` or `interior`, with
the matrices of `riccati`. `structure` says which costs and limits exist, `stage` is their algebra,
and `integrator` linearises the dynamics.
"""
