from tests.support.comparing import jsonl, nouls, saved  # noqa: F401
