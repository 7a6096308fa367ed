"""The result types that commands share, and their JSON form. Nothing here imports numpy.

A result that only one command has is in that command's folder.
"""
