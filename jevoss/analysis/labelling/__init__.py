"""Choosing the cases to label, and the labels to recheck."""
