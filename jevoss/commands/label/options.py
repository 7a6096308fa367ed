"""The options of `label` alone."""

from functools import partial
from typing import Annotated

from jevoss.settings import Settings
from jevoss.settings.option import Option, as_text, number, switch

_option = partial(Option, "Labels")


class LabelSettings(Settings, frozen=True):
    count: Annotated[int | None, _option("N", "Pick N cases to label. Default: 100", number(int, 1, 10**5), int)] = None
    suspects: Annotated[
        bool, _option("", "Pick the labels that are most likely wrong, and as many at random.", switch)
    ] = False
    show_answers: Annotated[bool, _option("", "Put the model's answer in the sheet.", switch)] = False
    from_: Annotated[str | None, _option("FILE", "Add the labels of a filled-in sheet.", as_text, reads=True)] = None
