"""A run that grows while it is read. The header counts the calls that belong to it, and is saved after them."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Self

import msgspec
from msgspec.structs import replace

from jevoss.errors import InputError, RunError
from jevoss.items import About
from jevoss.policy.deciding import Policy
from jevoss.runs.log import CALLS, ITEMS, Run, is_run
from jevoss.runs.records import Header, LogInfo, Record, current_versions
from jevoss.runs.writer import RunWriter, check_free
from jevoss.settings import Settings
from jevoss.target import Target

EncodedCall = tuple[bytes, Record]
"""An item's line, and its record, which does not know its position yet."""

_NO_EFFECT = ("name", "workers", "rate", "timeout", "ipv4", "price", "key_env", "fallback_below")
_encoder = msgspec.json.Encoder()


class Recording:
    """Making one checks the folder, and entering it takes the folder. Every method may wait for the disk."""

    def __init__(self, path: Path, target: Target, policy: Policy | None) -> None:
        self.path = path
        self.header = Header(
            status="complete",
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            target=target.public(),
            settings=Settings().updated(sure=target.fallback_below),
            suite=About("recorded traffic", 0),
            items=0,
            policy=msgspec.to_builtins(policy.content) if policy else None,
            log=LogInfo("serve"),
            versions=current_versions(),
        )
        self._saved_header()

    def _saved_header(self) -> Header | None:
        """That of the run to add to, if there is one."""
        if not is_run(self.path):
            check_free(self.path)
            return None
        saved = Run(self.path).header
        if saved.log is None or saved.log.origin != "serve":
            raise InputError(f"{self.path} holds a run that `jevoss serve` did not record. Name another folder.")
        if not saved.items:
            return replace(self.header, log=saved.log)
        for what, old, new in (
            ("of another target", _identity(saved.target), _identity(self.header.target)),
            ("under another policy" if saved.policy else "without a policy", _rules(saved), _rules(self.header)),
        ):
            if old != new:
                raise InputError(
                    f"{self.path} holds calls {what}, and one run cannot mix them. Name another folder with --run. "
                    "`jevoss drift` can then compare the two."
                )
        return saved

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._writer = stack.enter_context(RunWriter(self.path))
            if (saved := self._saved_header()) is None:
                self._writer.create_from(self.header, [], [])
            self.header = saved or self.header
            try:
                self._files = [stack.enter_context((self.path / name).open("r+b", 0)) for name in (ITEMS, CALLS)]
                self._sizes = [self._size_of(self.path / name) for name in (ITEMS, CALLS)]
                self._cut_back()
            except OSError as error:
                raise RunError(f"Cannot write to {self.path}: {error.strerror}.") from None
            self._writer.save_header(self.header)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _size_of(self, path: Path) -> int:
        """The bytes that belong to the run. A crash may have left more, which no reader has seen."""
        lines = size = 0
        with path.open("rb") as file:
            for line in islice(file, self.header.items):
                lines, size = lines + line.endswith(b"\n"), size + len(line)
        if lines != self.header.items:
            raise InputError(f"{path} is damaged: it ends after {lines:,} of the run's calls. Name another folder.")
        return size

    def _cut_back(self) -> None:
        for file, size in zip(self._files, self._sizes, strict=True):
            file.truncate(size)
            file.seek(size)

    def add(self, calls: Sequence[EncodedCall], dropped: int) -> None:
        """Save all of the calls and the number that were `dropped`, or nothing. Raises `RunError`."""
        header, log = self.header, self.header.log
        assert log is not None and header.items is not None
        for position, (_, record) in enumerate(calls, header.items):
            record.item = position
        chunks = b"".join(line for line, _ in calls), _encoder.encode_lines([record for _, record in calls])
        times = [time for time in (log.first_time, log.last_time, *(record.time for _, record in calls)) if time]
        log = replace(log, first_time=min(times, default=None), last_time=max(times, default=None))
        count, log = header.items + len(calls), replace(log, dropped=log.dropped + dropped)
        header = replace(header, items=count, planned=count, suite=replace(header.suite, size=count), log=log)
        try:
            self._cut_back()
            for file, chunk in zip(self._files, chunks, strict=True):
                rest = memoryview(chunk)
                while rest:
                    rest = rest[file.write(rest) :]
                # Or a power cut could leave a header that counts calls which the files lack.
                os.fsync(file.fileno())
            self._writer.save_header(header)
        except (OSError, RunError) as error:
            with suppress(OSError):
                self._cut_back()
            cause = f"Cannot write to {self.path}: {error.strerror}." if isinstance(error, OSError) else error
            raise RunError(cause) from None
        self.header, self._sizes = header, [size + len(chunk) for size, chunk in zip(self._sizes, chunks, strict=True)]


def _identity(target: Target) -> bytes:
    """The target without what changes no answer."""
    plain = Target(name="")
    unset = {name: getattr(plain, name) for name in _NO_EFFECT}
    links = [replace(link, **unset, fallback=None) for link in target.chain()]
    return msgspec.json.encode([*links, target.fallback and target.fallback_below])


def _rules(header: Header) -> bytes:
    """The rest of a policy's file, such as the date of its fit, changes no answer."""
    policy = header.load_policy()
    return msgspec.json.encode(policy and policy.content.policy)
