"""The machinery of the formal certificate: enclosures of the closed loop over whole boxes."""
