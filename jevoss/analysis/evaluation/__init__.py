"""`eval`: the figures that need only the baseline answers."""
