"""Manifests: where a suite's rows are, and how they become items. A bare data file gets one from its options."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jevoss.errors import InputError, brief, suggest
from jevoss.items import Source
from jevoss.protocol import Content, Kind, check_questions
from jevoss.suites.request import read_questions
from jevoss.suites.tables.cells import language
from jevoss.text import read_toml

DEFAULT_QUESTION = "answer"
_Shape = TypeVar("_Shape", bound=Struct)


class Origin(Struct, frozen=True):
    """The `[source]` table: one of `file`, `hub` and `github`."""

    file: str | None = None
    hub: str | None = None
    github: str | None = None
    revision: str | None = None
    config: str | None = None
    split: str = "test"
    path: str | None = None
    sha256: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip_empty: bool = False


class Columns(Struct, frozen=True):
    """The `[columns]` table. A column that is not named here is looked for under its usual name."""

    text: str | tuple[str, ...] = ()
    id: str | None = None
    lang: str | None = None
    tags: str | tuple[str, ...] = ()
    label: str | None = None
    question: str | None = None
    questions: str | None = None
    targets: str | None = None
    json: str | tuple[str, ...] = ()


class Ask(Struct, frozen=True):
    """One `[questions.ID]` table: a question, with where its labels and its per-row parts are."""

    type: Kind | None = None
    instructions: Content | None = None
    criteria: dict[str, Any] | list[Any] | None = None
    label: str | None = None
    label_map: dict[str, str | int | bool] = {}
    paraphrases: list[Content] = []
    instructions_from: str | None = None
    criteria_from: str | tuple[str, ...] = ()


class Manifest(Struct, frozen=True):
    """A whole manifest. `description` and `kinds` serve only the list of built-in suites."""

    source: Origin = Origin()
    columns: Columns = Columns()
    questions: dict[str, Ask] = {}
    name: str | None = None
    description: str | None = None
    size: int | None = None
    kinds: tuple[Kind, ...] = ()
    language: str | None = None
    abstain: bool = False
    licence: str | None = None
    credit: str | None = None
    labels_by: str | None = None


def names(value: str | tuple[str, ...]) -> tuple[str, ...]:
    """A key that takes one column or several, as several."""
    return (value,) if isinstance(value, str) else value


def read_manifest(path: Path) -> Manifest:
    """A checked manifest, whose `file` is no longer relative to it."""
    data = read_toml(path)
    try:
        _convert(data.get("source", {}), Origin, "[source]")
        _convert(data.get("columns", {}), Columns, "[columns]")
        if isinstance(questions := data.get("questions"), dict):
            for name, ask in questions.items():
                _check_ask(name, _convert(ask, Ask, f"[questions.{brief(name)}]"))
        manifest = _convert(data, Manifest, "the manifest")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    origin = manifest.source
    if sum(map(bool, (origin.file, origin.hub, origin.github))) != 1:
        raise InputError(f'{path}: [source] needs exactly one of "file", "hub" and "github"')
    if origin.github and not (origin.path and origin.revision):
        raise InputError(f'{path}: a "github" source also needs "path" and "revision"')
    if origin.file:
        origin = replace(origin, file=str(path.parent / origin.file))
    return replace(manifest, source=origin, name=manifest.name or path.stem, language=language(manifest.language or ""))


def _convert(table: object, shape: type[_Shape], what: str) -> _Shape:
    for key in table if isinstance(table, dict) else ():
        if key not in (known := shape.__struct_fields__):
            hint = suggest(key, known) or f" Its keys are: {', '.join(known)}."
            raise InputError(f'{what} has an unknown key "{brief(key)}".{hint}')
    try:
        # Through JSON, so that what TOML reads as a date is text again.
        return msgspec.json.decode(msgspec.json.encode(table), type=shape)
    except (ValueError, RecursionError) as error:
        raise InputError(f"in {what}: {brief(str(error).replace('$.', ''), 300)}") from None


def _check_ask(name: str, ask: Ask) -> None:
    """Check a question before anything is downloaded, with stand-ins for the parts that come from the rows."""
    kind, criteria = ask.type or "choice", ask.criteria
    if ask.criteria_from and (criteria is not None or kind == "noul"):
        raise InputError(f'[questions.{brief(name)}]: "criteria_from" goes with neither "criteria" nor a noul')
    if kind == "choice" and not isinstance(criteria, dict):
        criteria = {"option": None}
    elif ask.criteria_from:
        criteria = ["level"]
    instructions = ask.instructions or ask.instructions_from
    check_questions({name: {"type": kind, "instructions": instructions, "criteria": criteria}})


def with_options(manifest: Manifest, source: Source) -> Manifest:
    """The manifest with the user's options in place of what it says itself."""
    try:
        msgspec.json.encode((source.question, source.text, source.label, source.options))
    except UnicodeError:
        raise InputError("--question, --text, --label or --options holds bytes that are not text") from None
    origin, columns = manifest.source, manifest.columns
    manifest = replace(
        manifest,
        source=replace(origin, encoding=source.encoding or origin.encoding, sheet=source.sheet or origin.sheet),
        columns=replace(
            columns, text=source.text or columns.text, label=source.label or columns.label, id=source.id or columns.id
        ),
    )
    if source.questions is not None:
        if source.question is not None or source.options:
            raise InputError("--questions brings the wording and the options, so it takes no --question or --options")
        manifest = _with_request(manifest, source.questions)
    elif source.question is not None or source.options:
        manifest = _with_question(manifest, source)
    if source.label and len(manifest.questions) == 1:
        ((name, ask),) = manifest.questions.items()
        manifest = replace(manifest, questions={name: replace(ask, label=source.label)})
    return manifest


def _with_request(manifest: Manifest, request: str) -> Manifest:
    questions, lang, abstain = read_questions(request)
    asks = {}
    for name, question in questions.items():
        own = manifest.questions.get(name, Ask())
        if len(questions) == len(manifest.questions) == 1:
            (own,) = manifest.questions.values()
        asks[name] = Ask(
            question["type"], question.get("instructions"), question.get("criteria"), own.label, own.label_map
        )
    return replace(manifest, questions=asks, language=lang or manifest.language, abstain=abstain or manifest.abstain)


def _with_question(manifest: Manifest, source: Source) -> Manifest:
    if len(manifest.questions) > 1:
        raise InputError(f"{source.name} asks several questions; replace them with --questions FILE")
    if not (manifest.questions or source.question):
        raise InputError('--options needs the question that they answer: add --question "…"')
    name, ask = next(iter(manifest.questions.items()), (DEFAULT_QUESTION, Ask()))
    if source.question is not None:
        if not source.question.strip():
            raise InputError("--question is empty")
        ask = replace(ask, instructions=source.question, instructions_from=None, paraphrases=[])
    if options := source.options:
        if len(options) == 1:
            options = tuple(options[0].split(","))
        ask = replace(ask, type="score" if ask.type == "score" else None, criteria=list(options), criteria_from=())
    return replace(manifest, questions={name: ask})
