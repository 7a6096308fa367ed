"""Manifests: where a suite's rows are, and how they become items. A bare data file gets one from its options."""

from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jevoss.errors import InputError, brief, suggest
from jevoss.items import Source
from jevoss.protocol import Content, Kind, Request, check_questions
from jevoss.suites.request import current_form
from jevoss.suites.tables.cells import language
from jevoss.text import read_toml

DEFAULT_QUESTION = "answer"
_COLUMN_OPTIONS = ("text", "label", "id", "group", "by")
_KEPT_BY_A_REQUEST = ("label", "label_map", "harmless_answer", "skip_probes")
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
    skip_empty: bool | None = None


class Columns(Struct, frozen=True):
    """The `[columns]` table. A column that is not named here is looked for under its usual name."""

    text: str | tuple[str, ...] = ()
    id: str | None = None
    lang: str | None = None
    tags: str | tuple[str, ...] = ()
    group: str | None = None
    by: str | tuple[str, ...] = ()
    label: str | None = None
    question: str | None = None
    questions: str | None = None
    targets: str | None = None
    json: str | tuple[str, ...] = ()


class QuestionSpec(Struct, frozen=True):
    """One `[questions.ID]` table: a question, with where its labels and its per-row parts are."""

    type: Kind | None = None
    instructions: Content | None = None
    criteria: dict[str, Any] | list[Any] | None = None
    label: str | None = None
    label_map: dict[str, str | int | bool] = {}
    paraphrases: list[Content] = []
    instructions_from: str | None = None
    criteria_from: str | tuple[str, ...] = ()
    harmless_answer: str | int | bool | None = None
    skip_probes: str | tuple[str, ...] = ()


class Manifest(Struct, frozen=True):
    """A whole manifest. `description` and `kinds` serve only the list of built-in suites."""

    source: Origin = Origin()
    columns: Columns = Columns()
    questions: dict[str, QuestionSpec] = {}
    name: str | None = None
    description: str | None = None
    size: int | None = None
    kinds: tuple[Kind, ...] = ()
    language: str | None = None
    abstain: bool = False
    harmless_answer: dict[str, str | int | bool] = {}
    """By question id, for rows that bring their questions."""
    skip_probes: str | tuple[str, ...] = ()
    score_labels: Literal["name", "index"] | None = None
    licence: str | None = None
    credit: str | None = None
    labels_by: str | None = None


def names(value: str | tuple[str, ...]) -> tuple[str, ...]:
    """A key that takes one name or several, as several."""
    return (value,) if isinstance(value, str) else value


def read_manifest(path: Path) -> Manifest:
    """A checked manifest, whose `file` is no longer relative to it."""
    data = read_toml(path)
    try:
        _convert(data.get("source", {}), Origin, "[source]")
        _convert(data.get("columns", {}), Columns, "[columns]")
        if isinstance(questions := data.get("questions"), dict):
            for name, spec in questions.items():
                _check_spec(name, _convert(spec, QuestionSpec, f"[questions.{brief(name)}]"))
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


def _check_spec(name: str, spec: QuestionSpec) -> None:
    """Check a question before anything is downloaded, with stand-ins for the parts that come from the rows."""
    kind, criteria = spec.type or "choice", spec.criteria
    if spec.criteria_from and (criteria is not None or kind == "noul"):
        raise InputError(f'[questions.{brief(name)}]: "criteria_from" goes with neither "criteria" nor a noul')
    if kind == "choice" and not isinstance(criteria, dict):
        criteria = {"option": None}
    elif spec.criteria_from:
        criteria = ["level"]
    instructions = spec.instructions or spec.instructions_from
    check_questions(current_form({name: {"type": kind, "instructions": instructions, "criteria": criteria}}))


def with_options(manifest: Manifest, source: Source, request: Request | None) -> Manifest:
    """The manifest with the user's options in place of its settings. `request` is what `--questions` named."""
    try:
        msgspec.json.encode((source.question, source.text, source.label, source.options, source.group, source.by))
    except UnicodeError:
        raise InputError("the question, an option or a column's name holds bytes that are not text") from None
    if source.score_labels not in (None, "name", "index"):
        raise InputError(f'--score-labels takes "name" or "index", not "{brief(source.score_labels)}"')
    origin, columns = manifest.source, manifest.columns
    manifest = replace(
        manifest,
        score_labels=source.score_labels or manifest.score_labels,
        source=replace(origin, encoding=source.encoding or origin.encoding, sheet=source.sheet or origin.sheet),
        columns=replace(columns, **{name: value for name in _COLUMN_OPTIONS if (value := getattr(source, name))}),
    )
    given = " and ".join(["--question"] * (source.question is not None) + ["--options"] * bool(source.options))
    if request is not None:
        if given:
            raise InputError(f"--questions gives the wording and the options, so leave out {given}")
        manifest = _with_request(manifest, request)
    elif given:
        manifest = _with_question(manifest, source, given)
    if source.label and len(manifest.questions) == 1:
        ((name, spec),) = manifest.questions.items()
        manifest = replace(manifest, questions={name: replace(spec, label=source.label)})
    return manifest


def _with_request(manifest: Manifest, request: Request) -> Manifest:
    specs = {}
    for name, question in request.questions.items():
        old = manifest.questions.get(name, QuestionSpec())
        if len(request.questions) == len(manifest.questions) == 1:
            (old,) = manifest.questions.values()
        asked = QuestionSpec(question["type"], question.get("instructions"), question.get("criteria"))
        specs[name] = replace(asked, **{field: getattr(old, field) for field in _KEPT_BY_A_REQUEST})
    lang, abstain = request.language or manifest.language, request.abstain or manifest.abstain
    return replace(manifest, questions=specs, language=lang, abstain=abstain)


def _with_question(manifest: Manifest, source: Source, given: str) -> Manifest:
    if len(manifest.questions) > 1:
        raise InputError(
            f"{source.name} asks several questions, and only a request can replace those. Leave out {given}."
        )
    if not (manifest.questions or source.question):
        raise InputError('--options needs the question that they answer. Add: --question "…"')
    name, spec = next(iter(manifest.questions.items()), (DEFAULT_QUESTION, QuestionSpec()))
    if source.question is not None:
        if not source.question.strip():
            raise InputError("--question is empty")
        spec = replace(spec, instructions=source.question, instructions_from=None, paraphrases=[])
    if options := source.options:
        if len(options) == 1:
            options = tuple(options[0].split(","))
        spec = replace(spec, type="score" if spec.type == "score" else None, criteria=list(options), criteria_from=())
    return replace(manifest, questions={name: spec})
