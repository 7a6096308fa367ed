"""The old place of names that are now in `jevoss.targets.config`."""

from jevoss.targets.config import MAX_SAMPLES as MAX_SAMPLES
from jevoss.targets.config import PRESET_VENDORS as PRESET_VENDORS
from jevoss.targets.config import PRESETS as PRESETS
from jevoss.targets.config import SERVER_KEYS as SERVER_KEYS
from jevoss.targets.config import Settings as Settings
from jevoss.targets.config import locate as locate
from jevoss.targets.config import with_options as with_options
from jevoss.targets.config import with_preset as with_preset
