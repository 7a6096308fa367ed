"""`jevoss eval`."""
