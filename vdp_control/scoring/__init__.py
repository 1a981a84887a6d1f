"""Scores, held-out bounds and certificates."""
