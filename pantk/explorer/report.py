"""Rendering and writing of the standalone HTML report."""

import base64
import hashlib
import os
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import msgspec

from pantk.core.maps import LabelMaps
from pantk.errors import escape_control_characters
from pantk.formats.safe_write import validate_not_input, write_text
from pantk.scenes.source import SceneSource

from . import assets
from .backend import Explorer
from .report_examples import build_report_contents

GENERATOR = '<meta name="generator" content="pantk">'
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
:root{color-scheme:light dark}
body{max-width:1200px;margin:20px auto;padding:0 16px;font:14px/1.45 system-ui,sans-serif}
body div.pantk.pk-explorer{font-size:14px}
body div.pantk div.pk-head>b{font-size:22px}
body>p{overflow-wrap:anywhere}
@page{margin:12mm}
@media print{:root{color-scheme:light}body{margin:0;padding:0;font-size:11px}noscript{display:none}}
"""


def write_report(explorer: Explorer, path: str | os.PathLike, overwrite: bool) -> None:
    source = explorer.scene_source
    inputs = source.sides if source.has_pixels else []
    validate_not_input(
        path,
        [location for pair in inputs for maps in pair[:2] for location in maps.get_locations()],
    )
    data = explorer.vocabulary | build_report_contents(explorer)
    title = f"{explorer.title}: {source.evaluation.rules}"
    tables = explorer.page.render_html(explorer.title, whole=True)
    page = _render_document(title, _get_input_names(source), tables, data)
    write_text(path, page, overwrite=overwrite, is_pantk_output=_is_report)


def _render_document(
    title: str, inputs: Mapping[str, str], tables: str, data: Mapping[str, Any]
) -> str:
    """Render the report as one offline page, whose tables work without JavaScript.

    `inputs` maps roles to file names, `tables` is HTML, and `data` is embedded for the script.
    """
    script = assets.bundle_script("report")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"{POLICY}; script-src 'sha256-{digest}'"
    # With "<" escaped, no string in `data` can close the script element.
    embedded = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    input_list = " ".join(
        f"{escape(escape_control_characters(role))}: "
        f"<code>{escape(escape_control_characters(name))}</code>."
        for role, name in inputs.items()
    )
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{GENERATOR}\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width,initial-scale=1">\n'
        f"<title>{escape(title)}</title><style>{STYLE}{assets.load_stylesheet()}</style></head><body>\n"
        f"<main>{tables}</main>\n<p>{input_list}</p>\n"
        "<noscript><p>With JavaScript, this page also shows the errors.</p></noscript>\n"
        f'<script type="application/json" id="data">{embedded}</script>\n'
        f'<script type="module">{script}</script></body></html>\n'
    )


def _get_input_names(source: SceneSource) -> dict[str, str]:
    if not source.has_pixels:
        return {}
    maps_by_role = [("Truth", source.sides[0].truth)]
    maps_by_role += [
        (name, inputs.pred) for name, inputs in zip(source.names, source.sides, strict=True)
    ]
    return {role: name for role, maps in maps_by_role if (name := _get_input_name(maps))}


def _get_input_name(maps: LabelMaps) -> str | None:
    """Return the name of a single-file or store input. Parent directories may be private."""
    paths = set(maps.paths or maps.get_locations())
    return Path(paths.pop()).name if len(paths) == 1 else None


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return GENERATOR.encode() in file.read(200)
