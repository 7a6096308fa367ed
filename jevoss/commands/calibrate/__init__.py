"""`jevoss calibrate`."""
