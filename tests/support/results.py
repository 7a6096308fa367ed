"""Every module that defines results or their sentences, imported."""

from importlib import import_module
from pkgutil import walk_packages

import jevoss.commands
import jevoss.results

SHARED = [module.name for module in walk_packages(jevoss.results.__path__, "jevoss.results.")]
_IN_COMMANDS = [module.name for module in walk_packages(jevoss.commands.__path__, "jevoss.commands.")]
MODULES = [import_module(name) for name in SHARED + _IN_COMMANDS if name in SHARED or name.endswith("result")]
