"""`jevoss ask`."""
