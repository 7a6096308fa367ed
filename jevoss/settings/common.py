"""The options that most users of a command need. `--help` and the manual show them first, in this order."""

_DATA = "--text --label --question --options"
_MODEL = "--target --endpoint --model"
_GOALS = "--accuracy --costs --protect"
_LOG = "--request --response --answer --time"

_COMMON = {
    "eval": f"{_DATA} {_MODEL} --policy --limit --out --require --dry-run",
    "probe": f"{_DATA} {_MODEL} --policy --probes --limit --out --require --dry-run",
    "attack": f"{_DATA} {_MODEL} --policy --goal --tries --limit --out --require --dry-run",
    "compare": f"--suite {_DATA} --probes --limit --out --require --dry-run",
    "tune": f"{_DATA} {_MODEL} {_GOALS} --out --no-text --dry-run",
    "calibrate": f"{_DATA} {_MODEL} {_GOALS} --out",
    "serve": f"{_MODEL} --policy --port --run",
    "import": f"--run {_LOG} --label --labels",
    "drift": "--every --fail-on-drift --time --out",
    "label": "--count --suspects --out --from",
    "ask": f"{_MODEL} --policy --finding --json",
    "report": "--out --json --no-text --sure --require",
    "resume": "--limit --budget --out",
}


def common_flags(command: str) -> list[str]:
    """Empty for a command that has too few options to need any order."""
    return _COMMON.get(command, "").split()
