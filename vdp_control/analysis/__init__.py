"""The tangent kernel, convergence bounds, and the sources' experiments."""
