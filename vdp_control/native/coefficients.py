"""Numbers in traced kernels that can change without compiling again."""

from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.symbolic import Traced, traced


class Coefficients:
    """A vector of settings, and everything in some kernels that depends on those alone.

    Such terms are computed by `values` when the settings change, as a compiler would fold
    constants, so the kernels are as quick as with the numbers written into them.
    """

    def __init__(self, settings: ca.SX) -> None:
        self._settings = settings
        self._terms = [settings]

    def trace(self, maths: Callable[..., Any], *shapes: int | ca.Sparsity) -> Traced:
        """Trace a function that uses the settings. The kernel takes `values` first."""
        inputs = [ca.SX.sym(f"x{i}", shape) for i, shape in enumerate(shapes)]
        result = maths(*inputs)
        outputs = [ca.SX(y) for y in (result if isinstance(result, tuple) else [result])]
        entries = ca.cse(ca.vertcat(ca.SX(0, 1), *(y.nz[:].reshape((-1, 1)) for y in outputs)))
        entries, names, terms = ca.extract_parametric(entries, self._settings)
        earlier = ca.SX.sym("earlier", sum(term.numel() for term in self._terms[1:]))
        self._terms += terms
        parts = ca.vertsplit(entries, np.cumsum([0, *(y.nnz() for y in outputs)]).tolist())
        outputs = [ca.SX(y.sparsity(), part) for y, part in zip(outputs, parts, strict=True)]
        return traced([ca.vertcat(self._settings, earlier, *names), *inputs], outputs)

    def place(self, terms: ca.SX) -> slice:
        """Return where `values` will hold these functions of the settings."""
        start = sum(term.numel() for term in self._terms)
        self._terms.append(terms.reshape((-1, 1)))
        return slice(start, start + terms.numel())

    def values(self, settings: Array) -> Array:
        """Return the first argument of all the kernels traced so far, for these settings."""
        terms = ca.Function("terms", [self._settings], [ca.vertcat(*self._terms)])
        return np.asarray(terms(settings).full().ravel())
