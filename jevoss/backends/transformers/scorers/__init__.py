"""How each architecture computes a batch of rows."""
