"""Every answer of a run, as the compact JSON that the page's script filters and draws.

Each text is stored once, in `texts`, and all else refers to it by position.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
import numpy as np
from markupsafe import Markup

from jevoss.analysis.table import NONE
from jevoss.errors import InputError
from jevoss.protocol import Request
from jevoss.reports.blocks import AnswerList, Selection
from jevoss.reports.decision_rows import ProbeRows, TargetRows
from jevoss.reports.escaping import visible
from jevoss.reports.html import cases
from jevoss.reports.html.diff import Line, Piece
from jevoss.stats.arrays import Ints
from jevoss.variants import Variant

MOST_ANSWERS = 50_000
MOST_CHARACTERS = 15_000_000
_LONGEST_STATE = 4000
_MOST_PROBABILITIES = 6
# The script knows these by position. Filler is long added text, which a search skips as it holds most common words.
_MARKS = ("same", "added", "removed", "filler", "gap")

H = TypeVar("H", bound=Hashable)


class AnswerData(NamedTuple):
    json: Markup
    notes: list[str]
    """What a reader must know, such as what is left out."""


class _Pool(Generic[H]):
    def __init__(self) -> None:
        self.positions: dict[H, int] = {}

    def __call__(self, value: H) -> int:
        return self.positions.setdefault(value, len(self.positions))


def address(selection: Selection) -> str:
    """The link to some answers."""
    chosen = {name: visible(value) for name, value in selection._asdict().items() if value is not None}
    return f"#answers?{urlencode(chosen)}"


def answer_data(block: AnswerList, target: TargetRows, with_text: bool) -> AnswerData:
    parts = [part for part in target.by_probe() if len(part.answers)]
    ranked, total, notes = _ranked(parts), sum(len(part.answers) for part in parts), [_order(parts), block.note]
    variants = {}
    try:
        variants = target.variants([int(parts[part].log_offset[row]) for part, row in ranked] if with_text else ())
    except InputError:
        notes.append("The run's folder could not be read, so a probe's answer is shown with the unchanged text.")
    writer, rows = _Writer(target, block.threshold, variants, with_text), []
    for part, row in ranked:
        if writer.characters > MOST_CHARACTERS:
            break
        rows.append(writer.row(parts[part], row))
    if len(rows) < total:
        notes.append(
            f"This page holds {len(rows):,} of the {total:,} answers. Mistakes were kept first, and then the answers "
            "that a probe changed. The CSV has them all."
        )
    if target.table.decisions.weight is not None:
        notes.append("The labels are a weighted sample, so counts of right and wrong are of the labelled cases only.")
    probes = [visible(part.probe) for part in parts if part.probe]
    data = {"rows": rows, "probes": probes, "texts": list(writer.text.positions), "lines": list(writer.lines.positions)}
    # Without a "<", no text can end the element that holds the data.
    return AnswerData(Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")), [*filter(None, notes)])


def _order(parts: Sequence[ProbeRows]) -> str:
    kinds = ["mistakes"] * any((part.gold >= 0).any() for part in parts)
    kinds += ["the answers that a probe changed"] * any(part.probe for part in parts)
    if not kinds:
        return "The surest answers come first."
    return f"First come {', then '.join(kinds)}, from the surest to the least sure."


def _ranked(parts: Sequence[ProbeRows]) -> list[tuple[int, int]]:
    """Mistakes, then changed answers, then the rest; within each, the surest first. As parts and their rows."""
    ranks: list[Ints] = []
    for part in parts:
        label = part.answers.label
        if part.probe:
            ranks.append(np.where(label != part.base.label, 1, 3))
        else:
            ranks.append(np.where((label == NONE) | ((part.gold >= 0) & (label != part.gold)), 0, 2))
    doubt = -np.nan_to_num(np.concatenate([part.answers.stated for part in parts]))
    order = np.lexsort((doubt, np.concatenate(ranks)))[:MOST_ANSWERS]
    starts = np.cumsum([0, *map(len, ranks)])
    part_of = np.searchsorted(starts, order, side="right") - 1
    return list(zip(part_of.tolist(), (order - starts[part_of]).tolist(), strict=True))


class _Writer:
    def __init__(
        self, target: TargetRows, threshold: float | None, variants: dict[int, Variant], with_text: bool
    ) -> None:
        self.table, self.threshold, self.variants, self.with_text = target.table, threshold, variants, with_text
        self.text, self.lines = _Pool[str](), _Pool[tuple[tuple[int, ...], ...]]()
        self.characters = 0
        self._names: dict[str, int] = {}
        self._questions: dict[Hashable, int] = {}

    def _name(self, name: str) -> int:
        if name not in self._names:
            self._names[name] = self.text(visible(name))
        return self._names[name]

    def row(self, part: ProbeRows, row: int) -> list[Any]:
        """In the order of `FIELDS` in the script. Whatever is absent is -1."""
        answers = part.answers
        item, question = answers.item_at(row), answers.question_at(row)

        def label(index: int) -> int:
            return self._name(question.labels[index]) if index >= 0 else NONE

        gold, said, stated = int(part.gold[row]), int(answers.label[row]), answers.stated_at(row)
        state = asked = NONE
        if self.with_text:
            variant = self.variants.get(int(part.log_offset[row]))
            before = item.request()
            after = variant.apply(before) if variant else before
            state = self._lines(cases.state_lines(before.state, after.state))
            asked = self._question(before, after, question.name, variant)
        return [
            *(self._name(item.id), self._name(question.name), self._name(part.probe)),
            self._name(part.variant_names[part.variant[row]]) if part.probe else NONE,
            *(label(gold), label(said), NONE if stated is None else stated, self._acted(part, row, stated)),
            label(int(part.base.label[row])),
            *(state, asked),
            [value for index, p in _likeliest(part, row, (gold, said)) for value in (label(index), p)],
        ]

    def _acted(self, part: ProbeRows, row: int, stated: float | None) -> int:
        if part.probe:
            return NONE
        if self.table.acted is not None:
            return int(self.table.acted[part.answers.decision[row]])
        return NONE if self.threshold is None or stated is None else int(stated >= self.threshold)

    def _question(self, before: Request, after: Request, name: str, variant: Variant | None) -> int:
        """Its wording, and whatever else a variant changed. Many items share both."""
        edits = [edit for edit in variant.edits if edit.path[0] == "questions"] if variant else []
        key = (id(before.questions), name, repr(edits))
        if key not in self._questions:
            wording, *others = cases.question_lines(before, after, name)
            changed = [line for line in others if any(piece.mark != "same" for piece in line.pieces)]
            self._questions[key] = self._lines([wording, *changed])
        return self._questions[key]

    def _lines(self, lines: Sequence[Line]) -> int:
        """Each line is its name, and then a mark and a text for each piece."""
        encoded = []
        for line in lines:
            marked = [entry for piece in line.pieces for entry in _shortened(piece)]
            known = len(self.text.positions)
            pairs = [(_MARKS.index(mark), self.text(visible(text))) for mark, text in marked]
            self.characters += sum(len(text) for (_, text), (_, at) in zip(marked, pairs, strict=True) if at >= known)
            encoded += [(self._name(line.name), *(value for pair in pairs for value in pair))] * bool(pairs)
        return self.lines(tuple(encoded))


def _shortened(piece: Piece) -> Iterator[tuple[str, str]]:
    if not piece.folded:
        yield piece.mark, piece.text
    elif piece.mark != "same":
        mark = "filler" if piece.mark == "added" else piece.mark
        yield from ((mark, piece.text), ("gap", piece.fold_name), (mark, piece.tail))
    elif len(piece.folded) <= _LONGEST_STATE:
        yield piece.mark, piece.text + piece.folded + piece.tail
    else:
        yield piece.mark, piece.text + piece.folded[:_LONGEST_STATE]
        yield from (("gap", "more text, which a search does not cover"), (piece.mark, piece.tail))


def _likeliest(part: ProbeRows, row: int, always: tuple[int, ...]) -> list[tuple[int, float]]:
    """Options with their probabilities, the highest first. Of many options, the unlikely ones are left out."""
    dists = part.answers.dists
    if not dists.known[row]:
        return []
    shares = dists.pool[dists.offset[row] : dists.offset[row] + dists.size[row]]
    order = np.argsort(-shares, kind="stable")[:_MOST_PROBABILITIES].tolist()
    if len(shares) > _MOST_PROBABILITIES:
        order = [index for index in order if shares[index] >= 0.005]
    return [(index, round(float(shares[index]), 3)) for index in dict.fromkeys([*order, *always]) if index >= 0]
