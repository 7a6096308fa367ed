"""`jevoss tune`."""
