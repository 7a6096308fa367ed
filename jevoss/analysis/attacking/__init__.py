"""The analysis of `attack`."""
