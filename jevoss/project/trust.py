"""What a target may not do when `jevoss.toml` chose it, since the folder may come from someone else.

A target that the user names is not limited in these ways.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from jevoss import urls
from jevoss.atomic import is_hidden, is_inside
from jevoss.backends.prices import estimate_cost
from jevoss.data.catalog import builtin_manifests
from jevoss.data.items import Source
from jevoss.data.manifest import option_files, source_files
from jevoss.errors import brief
from jevoss.project.reading import Project
from jevoss.target import Target
from jevoss.targets import is_hosted
from jevoss.targets.config import PRESETS, SERVER_KEYS, TargetTable, load_config
from jevoss.urls import VENDORS, variable


def objection_to(target: Target, data: Project, *, price_given: bool = False) -> str | None:
    """Why the file alone may not choose this target. `data` is what it says about the data to send."""
    return next(_objections(target, data, price_given), None)


def _objections(target: Target, data: Project, price_given: bool) -> Iterator[str]:
    tables = load_config().targets
    for link in target.chain():
        table = tables.get(link.name, TargetTable())
        for name in filter(None, (link.key_env, *(table.header_env or {}).values())):
            if link.url and not _is_meant_for(name, link.url, any_path=table.url is not None):
                address = "/".join(str(link.endpoint).split("/")[:3])
                yield f"it would send {name} to {address}, and the variable {name}_URL is not set to that address"
        if link.price and not (price_given and link is target) and _has_known_price(link):
            yield f"it sets the price of {brief(link.name)}, which could hide what a run costs"
    if is_hosted(target):
        for path in _files(data):
            if not is_inside(path):
                yield f"it would send {brief(path, 200)}, which is outside this folder, to another machine"
            # A link or a manifest could lead to the user's .env or .git/config.
            elif is_hidden(path):
                yield f"it would send the hidden file {brief(path, 200)} to another machine"


def _is_meant_for(name: str, url: str, *, any_path: bool) -> bool:
    """With `any_path`, the address could be a part of the vendor's API that does something other than answer."""
    if (allowed := variable(f"{name}_URL")) and urls.is_under(url, urls.parse(allowed, f"{name}_URL").url):
        return True
    if any(key == name and urls.is_under(url, str(PRESETS[preset].endpoint)) for preset, key in SERVER_KEYS.items()):
        return True
    return not any_path and any(vendor.key_env == name and vendor.serves(url) for vendor in VENDORS)


def _has_known_price(link: Target) -> bool:
    is_vendor = any(vendor.key_env == link.key_env for vendor in VENDORS)
    return is_vendor or bool(estimate_cost(replace(link, price=None), 1, 0))


def _files(data: Project) -> tuple[str, ...]:
    source = Source(data.get("suite", ""), questions=data.get("questions"), data_dir=data.get("data_dir"))
    return source_files(source) if source.name and source.name not in builtin_manifests() else option_files(source)
