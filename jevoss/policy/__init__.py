"""Reading calibration and policy files, and applying them to replies. Only a text model imports numpy."""
