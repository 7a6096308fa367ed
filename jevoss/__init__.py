"""Measure how often a typed decision model is right, and what makes it change its mind."""
