"""What a command says beside its report. The command line prints it on stderr, and Python logs it."""

import logging

LOG = logging.getLogger("jevoss")


def tell(*lines: str) -> None:
    for line in lines:
        LOG.info("%s", line)
