"""Reading calibration and policy files, and applying them to replies. Nothing here imports numpy."""
