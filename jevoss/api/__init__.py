"""The public functions. The command line is a thin layer over these, and `jevoss` exports them."""
