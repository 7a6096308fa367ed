"""`import`."""


def import_log() -> None:
    raise NotImplementedError
