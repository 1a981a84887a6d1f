"""Bags in and out, and the wiring of message fields."""
