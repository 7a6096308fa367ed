"""The old place of names that are now in `jevoss.backends.prompt`."""

from jevoss.backends.prompt import CUT_OFF as CUT_OFF
from jevoss.backends.prompt import FIELD as FIELD
from jevoss.backends.prompt import LETTERS as LETTERS
from jevoss.backends.prompt import REFUSED as REFUSED
from jevoss.backends.prompt import SYSTEM as SYSTEM
from jevoss.backends.prompt import UNKNOWN_MEANS as UNKNOWN_MEANS
from jevoss.backends.prompt import Prompt as Prompt
from jevoss.backends.prompt import Said as Said
from jevoss.backends.prompt import as_text as as_text
from jevoss.backends.prompt import build as build
from jevoss.backends.prompt import descriptions as descriptions
from jevoss.backends.prompt import instructions as instructions
from jevoss.backends.prompt import only_question as only_question
from jevoss.backends.prompt import options_of as options_of
from jevoss.backends.prompt import read_text as read_text
from jevoss.backends.prompt import read_value as read_value
from jevoss.backends.prompt import reply as reply
from jevoss.backends.prompt import schema as schema
from jevoss.backends.prompt import system as system
