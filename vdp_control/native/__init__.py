"""Turning numeric Python and CasADi expressions into cached machine code."""
