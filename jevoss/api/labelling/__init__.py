"""Picking cases to label, and taking their labels back."""
