"""`calibrate`: temperatures, conformal sets and thresholds. It imports scipy."""
