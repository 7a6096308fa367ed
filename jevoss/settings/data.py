"""The options that say how a file of cases is read."""

from functools import partial
from typing import Annotated

from msgspec import Struct

from jevoss.settings.option import Option, as_text, number, text_or_json, texts
from jevoss.settings.scopes import DATA, LOG, RUN, SAMPLE

_data = partial(Option, DATA, RUN, parse=as_text, saved=True, remembered="data")
_shared = partial(Option, DATA, f"{RUN} {LOG}", parse=as_text, saved=True, remembered="data")
_sample = partial(Option, SAMPLE, saved=True)
_time = partial(_sample, "compare", "TIME", parse=as_text)


class DataSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a suite's file is read."""

    question: Annotated[str | None, _shared("TEXT", "The question to ask of each row.")] = None
    questions: Annotated[
        str | None, _shared("FILE", "Take the questions from this JSON request.", parse=text_or_json, reads=True)
    ] = None
    text: Annotated[
        tuple[str, ...],
        _shared("COLUMN", "The column that holds the text. Repeat it to send several.", parse=texts, commas=True),
    ] = ()
    label: Annotated[str | None, _shared("COLUMN", "The column that holds the right answer.")] = None
    id: Annotated[
        str | None, _shared("COLUMN", "The column that names each row in reports, such as a ticket number.")
    ] = None
    group: Annotated[
        str | None, _shared("COLUMN", "The column that shows which rows belong together, such as a customer.")
    ] = None
    by: Annotated[
        tuple[str, ...],
        Option(
            DATA,
            f"{RUN} import",
            "COLUMN",
            "Also give the figures for each value of this column. Repeatable.",
            parse=texts,
            commas=True,
            saved=True,
            remembered="data",
        ),
    ] = ()
    where: Annotated[
        tuple[str, ...], _shared("PATH=VALUE", "Use only the rows with this value. Repeatable.", parse=texts)
    ] = ()
    options: Annotated[
        tuple[str, ...],
        _shared(
            "A,B,C",
            "The possible answers. Default: the labels. Repeat it if a name has a comma.",
            parse=texts,
            commas=True,
        ),
    ] = ()
    encoding: Annotated[
        str | None,
        Option(
            DATA,
            f"{RUN} {LOG} ask label",
            "NAME",
            "For files that are not UTF-8, such as cp1252 or utf-16.",
            saved=True,
            remembered="data",
        ),
    ] = None
    sheet: Annotated[str | None, _shared("NAME", "The sheet to read from a workbook.")] = None
    rows: Annotated[
        str | None, _data("FILE", "Use only the ids or row numbers in this file.", reads=True, remembered=None)
    ] = None
    data_dir: Annotated[
        str | None,
        _data("DIR", "Read data sets from DIR/OWNER/NAME, with no download. Or set JEVOSS_DATA_DIR.", reads=True),
    ] = None
    score_labels: Annotated[
        str | None, _shared("name|index", "Whether a label such as 2 is the name of a score's level, or its position.")
    ] = None
    since: Annotated[str | None, _time("Replay only the logged calls from this time on, such as 2026-01-31.")] = None
    before: Annotated[str | None, _time("Replay only the logged calls before this time.")] = None
    skip: Annotated[
        int | None,
        _sample(
            RUN,
            "N",
            "Leave out the items that --limit N would pick, and their groups.",
            number(int, 0, 10**9),
            int,
        ),
    ] = None

    @property
    def listed_options(self) -> list[str]:
        """`options`, which Python may also give as one text with commas."""
        return self.options[0].split(",") if len(self.options) == 1 else list(self.options)
