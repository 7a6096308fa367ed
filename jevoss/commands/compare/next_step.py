"""The step after `compare`."""

from msgspec import UNSET

from jevoss.commands.compare.result import CompareResult
from jevoss.commands.compare.table_result import LeaderboardResult
from jevoss.commands.evaluate.next_step import FIX_GATE, SHEET_FILE, Commands, after_run, finish_step
from jevoss.report.outputs import free_name
from jevoss.results.command import NextStep
from jevoss.runs.command import command_line, short_path
from jevoss.settings import Settings


def after_comparison(result: CompareResult, settings: Settings) -> NextStep:
    # This report's files are not those of a later fit.
    settings = settings.updated(out=None)
    for run in result.targets:
        if run.run and not (run.complete or run.log):
            return finish_step(Commands(run.run, settings))
    if not result.complete:
        return NextStep("Mend what the warnings name, and compare again.")
    if not all(gate.passed for gate in result.gates or ()):
        return FIX_GATE
    if best := next((run for run in result.targets if run.target.name == result.verdict.better_choice), None):
        # A run under a new policy has no folder of its own.
        if best.run is None or best.log or result.settings.policy is not UNSET:
            return NextStep(f"Use {best.target.name}, the better choice.")
        step = after_run(best, Commands(best.run, settings))
        return NextStep(f"Continue with {best.target.name}: {step.text[0].lower()}{step.text[1:]}", step.command)
    if changing := [pair.b for pair in result.pairs if pair.actions and pair.actions.shares.changed.value]:
        return NextStep(f"Check the examples of changed actions before you switch to {changing[0]}.")
    if result.verdict.outcome == "mixed":
        return NextStep("Choose the one that wins on what matters most to you.")
    same_answers = result.verdict.outcome == "same_answers"
    logged = next((run for run in result.targets if run.log and run.run), None)
    if logged and logged.run and same_answers:
        step = after_run(logged, Commands(logged.run, settings))
        return NextStep(f"The model answers as it did in the log. {step.text}", step.command)
    if same_answers or any(run.suite.labelled for run in result.targets):
        return NextStep("Choose by cost and speed, or compare them on more labelled items.")
    folders = list(dict.fromkeys(short_path(run.run) for run in result.targets if run.run))
    command = None
    if len(folders) == len(result.targets) == 2:
        sheet = free_name(SHEET_FILE)
        command = command_line("label", *folders, out=None if sheet == SHEET_FILE else sheet)
    return NextStep("Label the cases on which they disagree, to learn which is right.", command)


def after_table(result: LeaderboardResult, settings: Settings) -> NextStep:
    if not result.complete:
        return NextStep("Finish the table: run the same command again, with its folder as --run.")
    if not all(gate.passed for gate in result.gates or ()):
        return FIX_GATE
    row = result.leaderboard.figures["accuracy"].rows[0]
    folders = {run.suite: run.run for run in result.runs if run.model == row.model}
    for cell in sorted(row.cells, key=lambda cell: 2 if cell.figure.value is None else cell.figure.value):
        if cell.figure.value is not None and (folder := folders.get(cell.suite or "")):
            text = f"Read the mistakes of {row.model} on {cell.suite}, where its accuracy is lowest."
            return NextStep(text, Commands(folder, settings).on_run("report"))
    return NextStep("Compare the models on your own labelled data before you choose one.")
