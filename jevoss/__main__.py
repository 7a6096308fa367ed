"""`python -m jevoss`."""

from jevoss.cli import main

main()
