"""What someone needs to repeat a run: its command, versions and data."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from jevoss.probes import DEFAULT, ProbeOptions
from jevoss.reports.escaping import shell_line
from jevoss.reports.figures import count
from jevoss.reports.outline import Block, Code, Facts, Json, Section
from jevoss.reports.words import Sentence
from jevoss.runs.records import DEFAULT_TOLERANCE
from jevoss.target import DEFAULT_MODEL, DEFAULT_SURE
from jevoss.targets.settings import DEFAULT_MODELS, PRESETS
from jevoss.variants import REPEAT

_FILES = ("name", "questions", "rows", "data_dir")


def section(reports: Sequence[Json], then: Sequence[Block] = ()) -> Section:
    """`then` is the step that turned these runs into the report."""
    blocks: list[Block] = []
    for report in reports:
        blocks += _how(report, f"{report['target']['name']}:" if len(reports) > 1 else "")
    return Section("Repeat this", [*blocks, *then, _facts(reports)])


def nearby(path: str) -> str:
    """A path from the working folder, if it lies there."""
    own = Path(path)
    return str(own.relative_to(Path.cwd())) if own.is_relative_to(Path.cwd()) else path


def command(report: Json) -> list[str] | None:
    """The words of the command that makes this run again, or None if only Python can."""
    settings, target = report["settings"], report["target"]
    if not settings["source"] or target["backend"] == "function":
        return None
    source = {key: nearby(own) if key in _FILES else own for key, own in settings["source"].items()}
    suite = source.pop("name")
    options = _target(target) | source | {"limit": settings["limit"], "seed": settings["seed"]}
    options |= {"sure": _unless(settings["sure"], DEFAULT_SURE)} | _probing(report)
    words = ["jevoss", report["kind"], f"./{suite}" if suite.startswith("-") else suite]
    for name, given in options.items():
        for one in given if isinstance(given, list) else [] if given is None or given is False else [given]:
            words += [f"--{name.replace('_', '-')}", *([] if one is True else [str(one)])]
    return words


def _unless(given: object, default: object) -> object:
    return None if given == default else given


def _target(target: Json) -> Json:
    preset = PRESETS.get(target["name"])
    # A preset also says where its key is. A target of jevoss.toml is spelt out, since the reader may not have the file.
    named = preset is not None and preset.backend == target["backend"] and target["backend"] != "local"
    default = (
        preset.model if named and preset and preset.model else DEFAULT_MODELS.get(target["backend"], DEFAULT_MODEL)
    )
    return {
        "target": target["name"] if named else None,
        "backend": None if named else _unless(target["backend"], "systemone"),
        "endpoint": target["endpoint"],
        "model": _unless(target["model"], default),
        "mode": _unless(target["mode"], "single"),
        "samples": target["samples"],
        "reasoning": target["reasoning"],
        "calibration": "CALIBRATION_FILE" if target["calibrated"] else None,
        "fallback": target["fallback"] and (target["fallback"] if target["fallback"] in PRESETS else "FALLBACK_TARGET"),
    }


def _probing(report: Json) -> Json:
    if "probes" not in report:
        return {}
    settings, probes = report["settings"], report["probes"]
    own_attacks = any(name.startswith("custom-") for name in probes.get("injection", {}).get("variants", ()))
    return {
        "probes": None if tuple(probes) == DEFAULT else ",".join([name for name in probes if name != REPEAT] or probes),
        "thorough": settings["thorough"],
        "orders": settings["orders"],
        "words": None if tuple(settings["words"]) == ProbeOptions().words else ",".join(map(str, settings["words"])),
        "attacks": "ATTACKS_FILE" if own_attacks else None,
        "filler": "FILLER_FILE" if settings.get("own_filler") else None,
        "tolerance": _unless(settings["tolerance"], DEFAULT_TOLERANCE),
        "stop_early": settings["stop_early"],
    }


def _how(report: Json, lead: str) -> Iterator[Block]:
    words = command(report)
    if words is None:
        yield Sentence(lead, "This was not run on a file and a server, so no single command repeats it.")
        return
    blanks = any(word.endswith(("_FILE", "_TARGET")) for word in words)
    if lead or blanks:
        yield Sentence(lead, "Put your own in place of the words in capitals." if blanks else "")
    yield Code(shell_line(*words))


def _facts(reports: Sequence[Json]) -> Facts:
    """A fact that all the runs share is given once."""
    by_name: dict[str, dict[str, str]] = {}
    for report in reports:
        for name, text in _own_facts(report).items():
            if text:
                by_name.setdefault(name, {})[report["target"]["name"]] = text
    pairs = []
    for name, texts in by_name.items():
        shared = len(texts) == len(reports) and len(set(texts.values())) == 1
        pairs += [(name, next(iter(texts.values())))] if shared else [(f"{name}, {t}", x) for t, x in texts.items()]
    return Facts(pairs)


def _own_facts(report: Json) -> dict[str, str | None]:
    settings, suite, requests = report["settings"], report["suite"], report["requests"]
    sent = requests["sent"] and f"{requests['sent']:,} sent, {requests['failed']:,} failed"
    return {
        "Answered by": ", ".join(report["target"]["models"]),
        "Data": f"{suite['name']}: {count(suite['items'], 'item')}, {count(suite['decisions'], 'decision')}",
        "Credit": suite["credit"],
        "Licence": suite["licence"],
        "Labels": (suite["labels_by"] or "your own") if suite["labelled"] else "none",
        "Seed": str(settings["seed"]),
        "Requests": sent,
        "Started": settings["created"].replace("T", " ").replace("+00:00", " UTC"),
        "Latency measured from": settings["location"],
        "Versions": ", ".join(f"{name} {version}" for name, version in settings["versions"].items()),
        "Saved as": report["run"] and nearby(report["run"]),
    }
