"""The options that say where a log keeps each part of a call."""

from functools import partial
from typing import Annotated

from jevoss.settings.data import DataSettings
from jevoss.settings.option import Option, as_text
from jevoss.settings.scopes import LOG

_path = partial(Option, "Your log", LOG, "PATH", parse=as_text)


class LogSettings(DataSettings, frozen=True, kw_only=True, omit_defaults=True):
    request: Annotated[str | None, _path("Where a line holds the request, such as call.body.")] = None
    response: Annotated[str | None, _path("Where a line holds the model's reply.")] = None
    answer: Annotated[str | None, _path("Where a line holds a single answer or probability.")] = None
    probabilities: Annotated[
        str | None, _path("Where a line holds the probabilities: an object, a list, columns prefix*, or one number.")
    ] = None
    time: Annotated[str | None, _path("Where a line holds the time of the call.")] = None
    time_format: Annotated[
        str | None, Option("Your log", LOG, "FORMAT", "How times are written, such as '%d/%m/%Y %H:%M'.", as_text)
    ] = None
    labels: Annotated[
        str | None, Option("Your log", "import", "FILE", "A file of right answers, joined by id.", as_text, reads=True)
    ] = None
