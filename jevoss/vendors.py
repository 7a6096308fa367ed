"""The old place of names that are now in `jevoss.urls`."""

from jevoss.urls import ANTHROPIC as ANTHROPIC
from jevoss.urls import GATEWAYS as GATEWAYS
from jevoss.urls import OPENAI as OPENAI
from jevoss.urls import TYPESAFE as TYPESAFE
from jevoss.urls import VENDORS as VENDORS
from jevoss.urls import VERCEL as VERCEL
from jevoss.urls import Vendor as Vendor
from jevoss.urls import guard as guard
from jevoss.urls import variable as variable
from jevoss.urls import vendor_at as vendor_at
