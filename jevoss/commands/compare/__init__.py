"""`jevoss compare`."""
