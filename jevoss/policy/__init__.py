"""Reading calibration files, and applying them to replies. Nothing here imports numpy."""
