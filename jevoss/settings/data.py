"""The options that say how a file of cases is read."""

from functools import partial
from typing import Annotated

from msgspec import Struct

from jevoss.settings.option import Option, as_text, number, text_or_json, texts
from jevoss.settings.scopes import DATA, LOG, RUN, SAMPLE

_data = partial(Option, DATA, RUN, parse=as_text, saved=True)
_shared = partial(Option, DATA, f"{RUN} {LOG}", parse=as_text, saved=True)
_sample = partial(Option, SAMPLE, saved=True)


class DataSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a suite's file is read."""

    question: Annotated[str | None, _shared("TEXT", "The question to ask of each row.")] = None
    questions: Annotated[
        str | None, _shared("FILE", "Take the questions from an `ask` request.", parse=text_or_json, reads=True)
    ] = None
    text: Annotated[
        tuple[str, ...],
        _shared("COLUMN", "The column that holds the text. Several make an object.", parse=texts, commas=True),
    ] = ()
    label: Annotated[str | None, _shared("COLUMN", "The column that holds the right answer.")] = None
    id: Annotated[
        str | None, _shared("COLUMN", "The column that names each row in reports, such as a ticket number.")
    ] = None
    group: Annotated[
        str | None, _shared("COLUMN", "Rows with the same value here, such as one customer's, are not independent.")
    ] = None
    by: Annotated[
        tuple[str, ...],
        _shared("COLUMN", "Also give the figures for each value of this column. Repeatable.", parse=texts, commas=True),
    ] = ()
    options: Annotated[
        tuple[str, ...],
        _shared("A,B,C", "The options. Repeat it for names that hold commas.", parse=texts, commas=True),
    ] = ()
    encoding: Annotated[
        str | None,
        Option(
            DATA,
            f"{RUN} {LOG} ask label",
            "NAME",
            "For files that are not UTF-8, such as cp1252 or utf-16.",
            saved=True,
        ),
    ] = None
    sheet: Annotated[str | None, _shared("NAME", "The sheet of a workbook.")] = None
    rows: Annotated[str | None, _data("FILE", "Ids or row numbers to use in place of a sample.", reads=True)] = None
    data_dir: Annotated[
        str | None, _data("DIR", "OWNER/NAME copies to use in place of the hub. Also JEVOSS_DATA_DIR.", reads=True)
    ] = None
    score_labels: Annotated[
        str | None, _data("name|index", "How to read a label such as 2 when a score's levels are numbered too.")
    ] = None
    skip: Annotated[
        int | None,
        _sample(
            RUN,
            "N",
            "Leave out the first N items of the seeded order, and their duplicates and groups.",
            number(int, 0, 10**9),
            int,
        ),
    ] = None
