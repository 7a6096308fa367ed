"""`jevoss probe`."""
