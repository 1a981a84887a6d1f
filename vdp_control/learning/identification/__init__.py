"""Fitting a plant's parameters to logs, by the likelihood of a Kalman filter's innovations."""
