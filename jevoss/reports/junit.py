"""A report as JUnit XML. It has a failure or an error exactly when the command's exit code is not 0."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from jevoss.reports import outline
from jevoss.reports.escaping import escaped
from jevoss.reports.figures import about
from jevoss.reports.files import Subject
from jevoss.reports.kinds import Json
from jevoss.reports.posted import for_posting
from jevoss.reports.sections.run import verdict
from jevoss.reports.words.run import weakness
from jevoss.variants import RATES

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
# With what `escaped` covers, these are all the characters that XML 1.0 forbids.
_NON_CHARACTERS = {0xFFFE: r"\ufffe", 0xFFFF: r"\uffff"}


class _Case(NamedTuple):
    group: str
    name: str
    outcome: str | None
    """The element that says why it is not a pass."""
    message: str


def render(subject: Subject) -> Iterator[str]:
    report = for_posting(subject.data)
    cases = list(_cases(report))
    counts = {name: str(sum(case.outcome == outcome for case in cases)) for name, outcome in _COUNTS.items()}
    counts["tests"] = str(len(cases))
    root = Element("testsuites", counts, name="jevoss")
    suite = SubElement(root, "testsuite", counts, name=_text(outline.title(report)))
    for case in cases:
        element = SubElement(suite, "testcase", classname=_text(f"jevoss.{case.group}"), name=_text(case.name))
        message = _text(case.message)
        SubElement(element, case.outcome or "system-out", {"message": message} if case.outcome else {}).text = message
    lines = [f"Warning: {warning}" for warning in report["warnings"]]
    lines += [f"{line.lead} {line.text}".strip() for line in outline.opening(report)]
    SubElement(suite, "system-out").text = "\n".join(map(_text, lines))
    indent(root)
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _text(plain: str) -> str:
    return escaped(plain).translate(_NON_CHARACTERS)


def _cases(report: Json) -> Iterator[_Case]:
    if "fit" in report:
        failed = report["fit"]["status"] == "failed"
        yield _Case("run", "fit", "error" if failed else None, report["fit"]["reason"] or "The fit converged.")
    if report["complete"]:
        yield _Case("run", "complete", None, "The run is complete.")
    else:
        yield _Case("run", "complete", "error", " ".join(["The run is incomplete.", *report["warnings"]]))
    for gate in report.get("gates", []):
        yield _Case("gates", gate["gate"], None if gate["passed"] else "failure", gate["reason"])
    for run in report.get("targets", [report]):
        group = "probes" if run is report else f"probes.{run['target']['name']}"
        for name, probe in run.get("probes", {}).items():
            # Only a gate fails the command, but a probe that is not sound is no pass either.
            outcome = None if probe["verdict"] == "sound" else "skipped"
            yield _Case(group, name, outcome, f"{verdict(name, probe).text}: {_account(name, probe, run['settings'])}")


def _account(name: str, probe: Json, settings: Json) -> str:
    if probe["verdict"] == "weak":
        gate = f"{name}.excess<={settings['tolerance']:g}"
        return f"{weakness(probe, settings)} That alone fails nothing; --require '{gate}' would."
    key = RATES[probe["event"]]
    measured = "" if probe[key]["value"] is None else f"{key} is {about(probe[key])}"
    return "; ".join(filter(None, [measured, probe["reason"]]))
