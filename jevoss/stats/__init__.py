"""Intervals, tests and fits over plain arrays.

`cluster` gives each value the id of its independent unit. Ids may come in any order, and no input may be empty.
"""
