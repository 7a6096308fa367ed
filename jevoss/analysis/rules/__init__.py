"""The rule for acting. All but `goals` and `figures` import scipy."""
