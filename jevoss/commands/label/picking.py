"""From saved runs to a new sheet of cases to label."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jevoss.analysis.run_reader import read_table
from jevoss.analysis.table import NONE, Answers
from jevoss.commands.label.labelled_run import LabelledRun, locked_runs
from jevoss.commands.label.options import LabelSettings
from jevoss.commands.label.result import LabelResult, PickedCase
from jevoss.commands.label.sampling import pick_sample
from jevoss.commands.label.sheet import Sheet
from jevoss.errors import InputError
from jevoss.report.outputs import SHEET, writing
from jevoss.results.labels import LabelWarning
from jevoss.results.messages import Message
from jevoss.runs.command import command_line
from jevoss.runs.labels import Round
from jevoss.settings import FilePath

DEFAULT_COUNT = 100


def write_new_sheet(sources: Sequence[FilePath], path: Path, settings: LabelSettings) -> LabelResult:
    with locked_runs(sources) as runs:
        first, wanted, names = runs[0], settings.count or DEFAULT_COUNT, [str(run.path) for run in runs]
        by_run = _shared_answers(runs)
        answers, differ = by_run[0], np.zeros(len(by_run[0]), bool)
        for other in by_run[1:]:
            differ = answers.label_texts(answers.label) != other.label_texts(other.label)
        rng, decisions = np.random.default_rng([settings.seed, len(first.rounds)]), answers.decisions
        if settings.suspects:
            from jevoss.commands.label.suspects import pick_suspects

            checked = [row for each in first.rounds.values() if each.kind == "suspects" for row in each.answered]
            eligible = answers.labelled & ~np.isin(answers.decision, checked)
            rows = pick_suspects(by_run, eligible, wanted, settings.seed)
            undrawn = np.flatnonzero(answers.labelled & (decisions.audit[answers.decision] == NONE))
            # People side with an answer that they see, so such a recheck could prove nothing.
            audit = rng.permutation(undrawn)[: 0 if settings.show_answers else wanted]
            added = audit[~np.isin(audit, rows)]
            rows = np.append(rows, added)
            new = Round(
                uuid.uuid4().hex, "suspects", answers.decision[rows].tolist(), audit=answers.decision[audit].tolist()
            )
        else:
            eligible = ~(answers.labelled | by_run[-1].labelled)
            added = np.flatnonzero([] if decisions.skipped is None else decisions.skipped[answers.decision])
            eligible[added] = False
            new = pick_sample(answers, eligible, wanted, rng, differ, settings.show_answers)
            # The skipped rows still belong to the round that picked them.
            rows = np.append(added, np.searchsorted(answers.decision, new.picked))
        if not len(rows):
            raise InputError(_why_nothing_to_pick(names, answers, settings.suspects))
        picked: list[int] = answers.decision[rows].tolist()
        sheet = Sheet([each[rows] for each in by_run], settings)
        warnings = _warnings(new, len(rows), wanted, sheet, settings.show_answers)
        waiting = {row for each in first.rounds.values() if _is_waiting(each, new.kind) for row in each.picked}
        if (repeated := waiting.intersection(new.picked)) and not path.exists():
            warnings.append(Message(LabelWarning.SHEET_OUT, repeated=len(repeated)))
        with writing(path, SHEET) as draft:
            # The chances are saved first, since labels for a sheet without them could not be weighted.
            for run in runs if new.picked else ():
                run.rounds[new.id] = new if run is first else first.unanswered_copy(new, run)
                run.save()
            sheet.write(draft, path.suffix)
    return LabelResult(
        runs=names,
        method="suspects" if settings.suspects else "disagreements" if len(runs) == 2 else "sample",
        sheet=str(path),
        candidates=int(eligible.sum()),
        disagreements=int(differ[rows].sum()) if len(runs) == 2 else None,
        picked=[PickedCase(*first.cases[row], chance=new.chances[row] if new.chances else None) for row in picked],
        added=len(added),
        options=sheet.common_options,
        warnings=warnings,
        command=command_line("label", *names, from_=path),
    )


def _is_waiting(earlier: Round, kind: str) -> bool:
    return earlier.kind == kind and not earlier.answered


def _shared_answers(runs: Sequence[LabelledRun]) -> list[Answers]:
    """Each run's answers to the cases that all were asked, row for row."""
    baselines = [read_table(run).baseline for run in runs]
    if len(runs) == 1:
        return baselines
    first, second = baselines
    rows = np.array([runs[1].rows.get(case, NONE) for case in runs[0].cases])[first.decision]
    shared = np.isin(rows, second.decision)
    return [first[shared], second.at(rows[shared])]


def _why_nothing_to_pick(names: Sequence[str], answers: Answers, suspects: bool) -> str:
    if not len(answers):
        return f"No case in {' and '.join(names)} was asked, so there is nothing to label."
    command = command_line("label", *names, suspects=not suspects)
    if not suspects:
        return f"Every case has a label already. To check those that are most likely wrong: {command}"
    if answers.labelled.any():
        return "No label is left to check: each was checked before, or its case has no answer."
    return f"There are no labels to check yet. To pick cases to label: {command}"


def _warnings(new: Round, picked: int, wanted: int, sheet: Sheet, shows_answers: bool) -> list[Message]:
    warnings = []
    if picked < wanted:
        why = Message(LabelWarning.ALL_CHECKED if new.kind == "suspects" else LabelWarning.ALL_PICKED)
        warnings.append(Message(LabelWarning.FEWER, picked=picked, wanted=wanted, why=why))
    if textless := sheet.columns["text"].count(""):
        warnings.append(Message(LabelWarning.NO_TEXT, cases=textless))
    if shows_answers:
        warnings.append(Message(LabelWarning.ANSWERS_SHOWN))
    return warnings
