"""The old place of names that are now in `jevoss.backends.prompt`."""

from jevoss.backends.prompt import SYSTEM as SYSTEM
from jevoss.backends.prompt import Rewrite as Rewrite
from jevoss.backends.prompt import RewriteRequest as RewriteRequest
from jevoss.backends.prompt import output_limit as output_limit
from jevoss.backends.prompt import rewrite_in as rewrite_in
