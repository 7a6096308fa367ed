"""The command line that repeats a run, or repeats it with a few options changed."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from jevoss.errors import flag
from jevoss.items import Source
from jevoss.probes import DEFAULT
from jevoss.probes.base import Probe, ProbeOptions
from jevoss.runs.log import ITEMS
from jevoss.runs.records import DEFAULT_TOLERANCE, Header
from jevoss.target import DEFAULT_SURE, Target
from jevoss.variants import REPEAT

PROBE_LIMIT = 100
_PLAIN = ("backend", "model", "mode", "samples", "reasoning", "workers", "rate", "timeout", "ipv4")
_FILES = ("calibration", "attacks", "filler")
_PATHS = (*_FILES, "questions", "rows", "data_dir")


def shell_line(*words: object) -> str:
    """A command for this machine's shell."""
    if os.name == "nt":
        from subprocess import list2cmdline

        # That leaves alone what only the shell reads, such as the > of a gate.
        parts = (list2cmdline([str(word)]) for word in words)
        return " ".join(f'"{part}"' if part[0] != '"' and set(part) & set("<>|&^") else part for part in parts)
    return shlex.join(map(str, words))


def spelled(spec: object, target: Target, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """The options that name a run's target and files, for `Header.options`. None if no command line can name them.

    Addresses are taken from the resolved target, which holds no credentials.
    """
    resolved, plain = isinstance(spec, Target), Target(name="")
    found: dict[str, Any] = {"target": spec} if _is_name(spec) else {}
    if target.endpoint and ("endpoint" in options or (spec is not None and not found)):
        bare = urlsplit(target.endpoint).path == "/v1/systemone"
        found["endpoint"] = target.endpoint.removesuffix("/v1/systemone") if bare else target.endpoint
    for name in _PLAIN:
        if options.get(name) or (resolved and getattr(target, name) != getattr(plain, name)):
            found[name] = getattr(target, name)
    if target.price and (resolved or "price" in options):
        found["price"] = f"{target.price.input:g},{target.price.output:g}"
    if options.get("api_key"):
        found["api_key"] = "KEY"
    for name in _FILES:
        if isinstance(options.get(name), str | os.PathLike):
            found[name] = str(Path(options[name]).resolve())
    if target.fallback and (resolved or "fallback" in options):
        found["fallback"] = options["fallback"] if _is_name(options.get("fallback")) else target.fallback.endpoint
    in_memory = target.calibration and "calibration" not in found and (resolved or "calibration" in options)
    probes = options.get("probes") or ()
    in_memory = in_memory or isinstance(probes, Probe) or any(isinstance(probe, Probe) for probe in probes)
    return None if target.backend == "function" or in_memory or None in found.values() else found


def _is_name(spec: object) -> bool:
    return isinstance(spec, str) and "://" not in spec


def repeat(header: Header, path: str | Path, **changes: Any) -> str | None:
    """The command that makes the run at `path` again. A change of None drops that option."""
    if header.options is None:
        return None
    source = header.source or Source(str(Path(path, ITEMS)))
    own = {name: getattr(source, name) for name in Source.__struct_fields__ if name != "name"}
    own["questions"] = _without_state(source.questions)
    options = own | header.options | _settings(header) | changes
    return shell_line("jevoss", "probe" if header.probes else "eval", _near(source.name), *_words(options))


def asking(header: Header, command: str, *words: object) -> str | None:
    """Another command for the run's target."""
    if header.options is None:
        return None
    unused = ("attacks", "filler", *(("rate", "price") if command == "ask" else ()))
    options = {name: value for name, value in header.options.items() if name not in unused}
    if header.sure != DEFAULT_SURE:
        options["sure"] = header.sure
    return shell_line("jevoss", command, *words, *_words(options))


def _settings(header: Header) -> dict[str, Any]:
    probing, names = header.probe_options, [probe.name for probe in header.probes]
    chosen = ",".join(name for name in names if name != REPEAT) or ",".join(names)
    usual = PROBE_LIMIT if names and not (header.source and header.source.rows) else None
    return {
        "probes": None if tuple(names) == DEFAULT else chosen,
        "limit": None if header.limit == usual else header.limit or header.suite.size,
        "seed": header.seed or None,
        "sure": None if header.sure == DEFAULT_SURE else header.sure,
        "tolerance": None if header.tolerance == DEFAULT_TOLERANCE or not names else header.tolerance,
        "thorough": probing.thorough,
        "orders": probing.orders,
        "words": None if probing.words == ProbeOptions().words else ",".join(map(str, probing.words)),
        "stop_early": header.stop_early,
    }


def _words(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if value is True:
            yield flag(name)
        elif isinstance(value, tuple):
            # One word is split at its commas, so names that hold any are given one by one.
            for part in value if any("," in part for part in value) else [",".join(value)] if value else []:
                yield from (flag(name), part)
        elif value is not None and value is not False and value != "":
            yield from (flag(name), _near(value) if name in _PATHS else str(value))


def _near(name: str) -> str:
    """A file under the working folder by its short name, which must not look like an option."""
    path = Path(name)
    if not (path.is_absolute() and path.is_relative_to(Path.cwd())):
        return name
    short = path.relative_to(Path.cwd())
    return os.path.join(os.curdir, short) if str(short).startswith("-") else str(short)  # noqa: PTH118


def _without_state(questions: str | None) -> str | None:
    """Questions that were given as a whole request, without its state: commands are shown under `--no-text` too."""
    if questions is None or Path(questions).is_absolute():
        return questions
    try:
        body = msgspec.json.decode(questions)
    except msgspec.DecodeError:
        return questions
    body = body if "questions" in body else body.get("request", body)
    kept = {key: body[key] for key in ("questions", "language", "abstain") if key in body}
    return msgspec.json.encode(kept).decode() if "questions" in body else questions
