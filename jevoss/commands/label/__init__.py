"""`jevoss label`."""
