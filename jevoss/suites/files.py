"""These now live in `jevoss.suites.manifest`."""

from jevoss.suites.manifest import cache_folder as cache_folder
from jevoss.suites.manifest import github_cache as github_cache
from jevoss.suites.manifest import option_files as option_files
from jevoss.suites.manifest import source_files as source_files
