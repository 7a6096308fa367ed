"""Any file as rows, and rows as checked and sampled items, logs and labels."""
