"""`--help`: the commands in the order of the work, and each command's common options first."""

from collections.abc import Mapping, Sequence
from typing import Any

from typer.core import TyperCommand, TyperGroup

STEPS = {
    "1. Measure": ("eval", "probe", "attack", "compare"),
    "2. Improve": ("tune",),
    "3. Decide": ("calibrate",),
    "4. Deploy": ("serve",),
    "5. Watch": ("import", "drift", "label"),
}
_WIDEST = 110
_Sections = Mapping[str, Sequence[tuple[str, str]]]


class HelpForCommand(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        from jevoss.settings.common import common_flags

        parameters = self.get_params(ctx)
        options = {each.opts[0]: each for each in parameters if each.param_type_name == "option"}
        sections = {
            "Arguments": [_row(each) for each in parameters if each.param_type_name == "argument"],
            "Common options": [_row(options.pop(name)) for name in common_flags(self.name or "")],
        }
        others: list[tuple[str, str]] = []
        for option in options.values():
            panel = getattr(option, "rich_help_panel", None)
            (sections.setdefault(panel, []) if panel else others).append(_row(option))
        _write(self, ctx, formatter, sections | {"Other options" if sections["Common options"] else "Options": others})


class HelpForApp(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        rows = {name: (name, (each.help or "").partition("\n")[0]) for name, each in self.commands.items()}
        sections = {step: [rows.pop(name) for name in names] for step, names in STEPS.items()}
        rest = {"Other commands": list(rows.values()), "Options": list(map(_row, self.get_params(ctx)))}
        _write(self, ctx, formatter, sections | rest)


def _row(parameter: Any) -> tuple[str, str]:
    if parameter.param_type_name == "argument":
        return parameter.display_name_raw, parameter.help or ""
    return f"{parameter.opts[0]} {parameter.metavar or ''}".strip(), parameter.help or ""


def _write(command: Any, ctx: Any, formatter: Any, sections: _Sections) -> None:
    import shutil

    formatter.width = max(min(shutil.get_terminal_size().columns, _WIDEST) - 1, 50)
    command.format_usage(ctx, formatter)
    formatter.write_paragraph()
    formatter.write_text(command.help)
    # One width for all sections, so that the descriptions line up.
    width = max(len(name) for rows in sections.values() for name, _ in rows if len(name) <= 20)
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), text) for name, text in rows], col_max=width)
    if command.epilog:
        formatter.write_paragraph()
        formatter.write_text(command.epilog)
