"""The tangent kernel, convergence bounds, and the sources' experiments."""

from vdp_control.analysis.closed_forms import stopping_time

__all__ = ["stopping_time"]
