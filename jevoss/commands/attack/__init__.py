"""`jevoss attack`."""
