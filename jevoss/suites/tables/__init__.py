"""Rows from each file format, behind one `Table`."""
