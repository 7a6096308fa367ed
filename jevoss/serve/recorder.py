"""Recording calls as a run. A thread does the writing, so that no caller waits for the disk or fails with it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex

import msgspec

from jevoss.backends.calls import Outcome, Slot
from jevoss.errors import RunError
from jevoss.items import Item
from jevoss.logs.recording import EncodedCall, Recording
from jevoss.protocol import Request
from jevoss.runs.records import Record

MAX_WAITING_BYTES = 128 * 2**20
SAVE_EVERY_SECONDS = 0.2
CLOSING_SECONDS = 10.0
# What a waiting call takes besides its text.
_OVERHEAD_BYTES = 500
_encode = msgspec.json.Encoder().encode


class Recorder:
    """`start` and `close` wait for the disk, and `add` never does."""

    def __init__(self, recording: Recording, warn: Callable[[str], None]) -> None:
        self._recording, self._warn = recording, warn
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._waiting: list[EncodedCall] = []
        self._bytes = 0
        """Of the calls that wait, and of those that are being written."""
        self._unsaved = 0
        """Calls that are in neither the run nor its count of dropped ones."""
        self._overflow = self._dropped = 0
        self._failing = False
        self._thread = threading.Thread(target=self._work, name="jevoss-recorder", daemon=True)

    def start(self) -> None:
        self._recording.__enter__()
        self._thread.start()

    def add(self, request: Request, outcome: Outcome) -> str | None:
        """The call's id in the run, or None if there is no room for it."""
        item = Item(token_hex(8), request.state, request.questions, lang=request.language, abstain=request.abstain)
        # A mode's calls are saved as one, which must count in the bill.
        record = Record.of(Slot(0), msgspec.structs.replace(outcome, raw=None, attempts=outcome.attempts or 1))
        if record.failure and record.failure.wait:
            record.failure = msgspec.structs.replace(record.failure, wait=None)
        call = _encode(item) + b"\n", record
        with self._lock:
            self._unsaved += 1
            if self._bytes + (size := _size(call)) > MAX_WAITING_BYTES:
                self._overflow += 1
                return None
            self._waiting.append(call)
            self._bytes += size
        return item.id

    def _work(self) -> None:
        try:
            while not self._closing.wait(SAVE_EVERY_SECONDS):
                self._save()
            self._save()
        finally:
            self._recording.__exit__()

    def _save(self) -> None:
        with self._lock:
            calls, overflow, self._waiting, self._overflow = self._waiting, self._overflow, [], 0
        self._dropped += overflow
        cause = "The disk is too slow." if overflow else None
        try:
            self._add(calls)
        except RunError as error:
            cause, self._dropped = str(error), self._dropped + len(calls)
            with suppress(RunError):
                self._add([])
        with self._lock:
            self._bytes -= sum(map(_size, calls))
        if cause and not self._failing:
            self._warn(f"{cause} Calls are still answered, but some are not recorded.")
        if calls or cause:
            self._failing = cause is not None

    def _add(self, calls: list[EncodedCall]) -> None:
        if calls or self._dropped:
            self._recording.add(calls, self._dropped)
            with self._lock:
                self._unsaved -= len(calls) + self._dropped
            self._dropped = 0

    def close(self) -> None:
        self._closing.set()
        self._thread.join(CLOSING_SECONDS)
        log = self._recording.header.log
        if lost := self._unsaved + (log.dropped if log else 0):
            self._warn(f"{self._recording.path} lacks {lost:,} of the calls, which could not be saved.")


def _size(call: EncodedCall) -> int:
    return len(call[0]) + len(call[1].reply) + _OVERHEAD_BYTES
