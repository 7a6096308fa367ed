"""What someone needs to repeat a run: its command, versions and data."""

from collections.abc import Sequence

from jevoss.reports.figures import count
from jevoss.reports.kinds import Json
from jevoss.reports.outline import Block, Code, Facts, Section
from jevoss.reports.words import Sentence

_NO_COMMAND = "No command repeats it: its model or its settings were objects in a Python program."


def section(reports: Sequence[Json], then: Sequence[Block] = ()) -> Section:
    """`then` is the step that turned these runs into the report."""
    blocks: list[Block] = []
    for report in reports:
        command, lead = report["settings"]["command"], f"{report['target']['name']}:" * (len(reports) > 1)
        why = "" if command else _NO_COMMAND if report["run"] else f"read from {report['suite']['name']}."
        blocks += [Sentence(lead, why)] if lead or why else []
        blocks += [Code(command)] if command else []
    return Section("Repeat this", [*blocks, *then, _facts([report for report in reports if report["run"]] or reports)])


def _facts(reports: Sequence[Json]) -> Facts:
    """A fact that all the runs share is given once."""
    facts = {report["target"]["name"]: _own_facts(report) for report in reports}
    pairs = []
    for name, first in next(iter(facts.values())).items():
        if all(own[name] == first for own in facts.values()):
            pairs += [(name, first)] if first else []
        else:
            pairs += [(f"{name} ({target})", text) for target, own in facts.items() if (text := own[name])]
    return Facts(pairs)


def _own_facts(report: Json) -> dict[str, str | None]:
    settings, suite, requests = report["settings"], report["suite"], report["run"] and report.get("requests")
    return {
        "Answered by": ", ".join(report["target"]["models"]),
        "Data": f"{suite['name']} ({count(suite['items'], 'item')}, {count(suite['decisions'], 'decision')})",
        "Credit": suite["credit"],
        "Licence": suite["licence"],
        "Labels": (suite["labels_by"] or "your own") if suite["labelled"] else "none",
        "Seed": report["run"] and str(settings["seed"]),
        "Requests": requests and f"{requests['sent']:,} sent, {requests['failed']:,} failed",
        "Started": settings["created"].replace("T", " ").replace("+00:00", " UTC"),
        "Latency measured from": settings["location"],
        "Versions": ", ".join(f"{name} {version}" for name, version in settings["versions"].items()),
        "Saved as": report["run"],
    }
