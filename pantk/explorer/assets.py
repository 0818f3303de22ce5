"""The front end's assets, bundled for hosts that can load only one script."""

import re
from functools import cache
from importlib.resources import files

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.MULTILINE)


def _read_asset(*path: str) -> str:
    return files(__package__).joinpath(*path).read_text("utf-8")


@cache
def bundle_script(entry: str) -> str:
    """Bundle `entry` after its imports. They share one scope, so top-level names must differ."""
    sources: dict[str, str] = {}

    def add_module(name: str) -> None:
        if name not in sources:
            source = _read_asset("js", f"{name}.js")
            for imported in _IMPORT.findall(source):
                add_module(imported)
            sources[name] = re.sub(r"^export (?!default)", "", _IMPORT.sub("", source), flags=re.M)

    add_module(entry)
    return "\n".join(sources.values())


@cache
def load_stylesheet() -> str:
    return _read_asset("explorer.css")
