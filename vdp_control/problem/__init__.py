"""Problem files: expressions, discretisation and reference signals."""
