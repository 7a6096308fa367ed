"""A run's whole report, as the JSON that `--json` prints and that every other format is drawn from."""

import msgspec
import numpy as np

from jevoss.analysis import expense, reliability, selective
from jevoss.analysis.arrays import Json
from jevoss.analysis.cautions import cautions, is_complete
from jevoss.analysis.findings import findings, mistakes
from jevoss.analysis.intervals import Level
from jevoss.analysis.metrics import breakdown, confusions, metrics, scorable
from jevoss.analysis.remedies import remedies
from jevoss.analysis.table import NONE, Table
from jevoss.analysis.verdicts import probe_reports
from jevoss.runs.command import repeat
from jevoss.runs.log import Run
from jevoss.runs.records import Header

REPORT_FORMAT = 1
_ERRORS_SHOWN = 5


def summarise(run: Run, table: Table) -> Json:
    report = scores(table, run.header, str(run.path))
    if run.header.probes:
        report["probes"] = probe_reports(table, run.header)
        for name, remedy in remedies(run, table, report["probes"]).items():
            report["probes"][name]["remedy"] = remedy
        report["findings"] = findings(run, table, report["probes"])
    return report


def scores(table: Table, header: Header, path: str) -> Json:
    """The part of a report that needs only the baseline."""
    level, baseline, traffic, target = Level(sequential=header.stop_early), table.baseline, table.traffic, header.target
    scored = scorable(baseline)
    return {
        "format": REPORT_FORMAT,
        "kind": "probe" if header.probes else "eval",
        "run": path,
        "status": header.status,
        "complete": is_complete(table, header),
        "target": {
            "name": target.name,
            "backend": target.backend,
            "endpoint": target.endpoint,
            "model": target.model,
            "models": sorted(traffic.models),
            "mode": target.mode,
            "samples": target.samples if target.mode in ("sampled", "shuffled") else None,
            "reasoning": target.reasoning,
            "calibrated": target.calibration is not None,
            "fallback": target.fallback and target.fallback.name,
        },
        "suite": {
            "name": header.suite.name,
            "items": len(np.unique(baseline.item)),
            "decisions": len(baseline),
            "labelled": int((baseline.gold >= 0).sum()),
            "unanswered": int((baseline.label == NONE).sum()),
            "cut_items": len(np.unique(baseline.item[baseline.cut])),
            "size": header.suite.size,
            "labels_by": header.suite.labels_by,
            "licence": header.suite.licence,
            "credit": header.suite.credit,
        },
        "settings": {
            "command": repeat(header, path),
            "source": msgspec.json.decode(msgspec.json.encode(header.source)),
            "seed": header.seed,
            "limit": header.limit,
            "sure": header.sure,
            "tolerance": header.tolerance,
            "thorough": header.probe_options.thorough,
            "orders": header.probe_options.orders,
            "words": list(header.probe_options.words),
            "stop_early": header.stop_early,
            "location": header.location,
            "created": header.created,
            "versions": header.versions,
        },
        "requests": {
            "planned": header.planned,
            "sent": traffic.requests,
            "failed": traffic.failures.total(),
            "calls": traffic.calls,
            "retries": traffic.attempts - traffic.calls,
        },
        "warnings": cautions(table, header),
        "errors": _errors(table, header),
        "metrics": metrics(baseline, header.sure, level),
        "accuracy_by": breakdown(baseline, level),
        "latency": expense.latency(traffic),
        "cost": expense.cost(table),
        "reliability": reliability.diagram(scored.probability, scored.right, scored.item, level),
        "overconfidence": round(float((scored.probability - scored.right).mean()), 10) if len(scored) else None,
        "coverage_curve": selective.coverage_curve(scored.stated, scored.right),
        "confusions": confusions(baseline),
        "mistakes": mistakes(baseline),
    }


def _errors(table: Table, header: Header) -> list[Json]:
    """The commonest errors. `detail` is the server's own text, which may echo a state."""
    traffic = table.traffic
    seen = [(count, failure.message, failure.detail) for failure, count in traffic.failures.items()]
    seen += [(count, "no valid answer to a question", reason) for reason, count in traffic.refusals.items()]
    seen.sort(key=lambda entry: (-entry[0], entry))
    if header.stopped_by and header.stopped_by.cause in ("denied", "unreachable"):
        seen.insert(0, (1, header.stopped_by.message, header.stopped_by.detail))
    return [{"message": message, "detail": detail, "count": count} for count, message, detail in seen[:_ERRORS_SHOWN]]
