"""Odd values of options get a message, before any request, and never a traceback."""

import pytest

from tests.support.faults import faulty, write_items

NOT_TEXT = "a\udcffb"  # How Python passes on an argument that is not valid in the system's encoding.
LONG = "x" * 5000


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *((option, "nan") for option in ("--budget", "--rate", "--timeout", "--sure", "--tolerance", "--price")),
        *((option, "9" * 30) for option in ("--limit", "--seed", "--workers", "--latency", "--orders", "--words")),
        *((option, NOT_TEXT) for option in ("--model", "--location", "--api-key", "--require")),
        *((option, LONG + ".json") for option in ("--run", "--out", "--calibration", "--attacks", "--rows")),
    ],
    ids=lambda value: ascii(value[:14]),
)
def test_an_odd_value_is_refused(cli, option, value):
    with faulty() as server:
        result = cli("probe", write_items(2), "--endpoint", server.url, option, value)
    assert (result.code, server.calls) == (2, []) and result.err.startswith("Error: ")
