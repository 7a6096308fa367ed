"""Arguments, flags and `--help`, from the commands' and the options' definitions."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from jevoss.commands import COMMANDS, load_command
from jevoss.errors import InputError, brief, flag, suggest
from jevoss.version import __version__

_BEFORE_THE_COMMAND = ("--endpoint", "--model", "--api-key", "--workers")
_COMPLETION_FILES = {
    "bash": "~/.local/share/bash-completion/completions/jevoss",
    "zsh": "~/.zfunc/_jevoss",
    "fish": "~/.config/fish/completions/jevoss.fish",
}


class _Subcommand(click.Command):
    allow_extra_args = True

    def __init__(self, name: str) -> None:
        self.command = load_command(name)
        self.options = self.command.options
        parameters: list[click.Parameter] = [
            click.Argument(
                [f"argument{at}"],
                metavar=f"[{each.metavar}]" if each.values in ("optional", "any") else each.metavar,
                nargs=-1 if each.values in ("several", "any") else 1,
                required=each.values in ("one", "several"),
            )
            for at, each in enumerate(self.command.arguments)
        ]
        for key, option in self.options.items():
            kind: dict[str, Any] = {"type": option.cli_type} if option.metavar else {"is_flag": True}
            parameters.append(click.Option([flag(key), key], multiple=option.repeatable, **kind))
        super().__init__(name, params=parameters, help=f"{COMMANDS[name].summary}\n\n{self.command.note}")

    def invoke(self, ctx: click.Context) -> int:
        from jevoss.cli.running import run

        if ctx.args:
            raise InputError(
                f'"{brief(ctx.args[0], 300)}" belongs to no option. Put quotes around a value that holds spaces, '
                f"and an option's name before each value. `{ctx.command_path} --help` lists them."
            )
        values = {key: ctx.params.pop(key) for key in self.options}
        for key, option in self.options.items():
            if option.repeatable:
                values[key] = option.split(list(values[key])) or None
        arguments = [ctx.params[f"argument{at}"] for at in range(len(self.command.arguments))]
        return run(self.command, arguments, self.command.settings(values, python=False))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The common options come first."""
        command = self.command
        rows = [("Arguments", each.metavar, each.help) for each in command.arguments]
        for name in dict.fromkeys([*command.common, *self.options]):
            option = self.options[name]
            heading = "Common options" if name in command.common else option.panel
            rows.append((heading, f"{flag(name)} {option.metavar}", command.help.get(name, option.help)))
        _write_sections(formatter, [*rows, ("Other options", "--help", "Show this message and exit.")])

    def format_arguments(self, *_: object) -> None:
        """They are among the options' sections."""


class _App(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        if name not in COMMANDS:
            raise click.UsageError(f'There is no command "{brief(name)}".{suggest(name, COMMANDS)}', ctx)
        return _Subcommand(name)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = [(listing.step, name, listing.summary) for name, listing in COMMANDS.items()]
        rows += [("Options", each.opts[0], getattr(each, "help", "")) for each in self.get_params(ctx)]
        _write_sections(formatter, rows)


def _write_sections(formatter: click.HelpFormatter, rows: Iterable[tuple[str, str, str]]) -> None:
    sections = defaultdict(list)
    for heading, name, text in rows:
        # One width for all sections, so that the descriptions line up.
        sections[heading].append((name.ljust(20), text))
    for heading, its_rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl(its_rows, col_max=20)


def _completion(ctx: click.Context, option: click.Parameter, wanted: bool) -> None:
    if not wanted or ctx.resilient_parsing:
        return
    from click.shell_completion import get_completion_class

    shell = Path(os.environ.get("SHELL", "")).name
    if (kind := get_completion_class(shell)) is None or shell not in _COMPLETION_FILES:
        raise InputError(f"Set SHELL to one of these: {', '.join(_COMPLETION_FILES)}.")
    script = kind(app, {}, "jevoss", "_JEVOSS_COMPLETE").source()
    if option.name == "install_completion":
        path = Path(_COMPLETION_FILES[shell]).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(script, encoding="utf-8")
        script = f"Wrote {path}. It works in a new terminal; zsh needs that folder in its fpath."
    click.echo(script)
    ctx.exit()


@click.group(
    cls=_App,
    context_settings={"max_content_width": 110},
    epilog="For a command's options: jevoss COMMAND --help\n\n"
    "With no server, try: jevoss probe starter --backend local",
)
@click.version_option(__version__, message="jevoss %(version)s", help="Show the version.")
@click.option("--install-completion", is_flag=True, callback=_completion, help="Install completion for your shell.")
@click.option("--show-completion", is_flag=True, callback=_completion, help="Print that script instead.")
def app(**_: bool) -> None:
    """How often is a decision model right, can its probabilities be trusted, and what makes it change its mind?"""


def tidied(words: Sequence[str]) -> list[str]:
    """Move options from before the command's name to after it, and read `--probes a b` and `--options a b` as lists."""
    at = 0
    while at < len(words) and words[at].partition("=")[0] in _BEFORE_THE_COMMAND:
        at += 1 if "=" in words[at] else 2
    joined: list[str] = []
    for word in (*words[at : at + 1], *words[:at], *words[at + 1 :]):
        name = joined[-2] if len(joined) > 1 and not word.startswith("-") else None
        if name == "--probes" and _is_probe(word):
            joined[-1] += f",{word}"
        elif name == "--options" and not _is_argument(word):
            joined += [name, word]
        else:
            joined.append(word)
    return joined


def _is_probe(word: str) -> bool:
    """A near miss counts, so that its error names probes."""
    from jevoss.probes import PROBES

    names, first = PROBES.names(), word.strip(",").partition(",")[0]
    return first in names or bool(first.replace("-", "").isalpha() and suggest(first, names) and not _is_argument(word))


def _is_argument(word: str) -> bool:
    """Whether a word names a suite or a target, and so is no further value of a list."""
    from jevoss.data import builtin_manifests

    return "://" in word or word in builtin_manifests() or os.path.exists(word)  # noqa: PTH110 (never raises)
