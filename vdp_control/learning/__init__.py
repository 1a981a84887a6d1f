"""Sampling, training and distillation."""
