"""`jevoss drift`."""
