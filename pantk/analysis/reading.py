"""One line that says how each input was read."""

from collections.abc import Mapping
from typing import Any

from pantk.core.encodings import CHANNELS_DIVISOR
from pantk.core.findings import SIDES
from pantk.core.sequences import has_sequences
from pantk.core.tables import OverlapTables
from pantk.errors import format_truncated_list


def _describe_values(metadata: Mapping[str, Any]) -> str:
    divisor = metadata.get("divisor", "divisor")
    packed = f"class × {divisor} + instance"
    if divisor == CHANNELS_DIVISOR:
        packed = "classes and instance ids"
    elif metadata.get("class_only_below"):
        packed += ", or a class alone"
    descriptions = {
        "table": "masks" if metadata["merge_rule"] else "ids of listed segments",
        "instances": "instance ids, one class",
        "semantic": "class maps",
        "packed": packed,
        "mmdet": f"instance × {divisor} + class",
    }
    return descriptions.get(metadata["encoding"], f"{metadata['encoding']} labels")


def _describe_side(metadata: Mapping[str, Any]) -> str:
    zero = "what none covers" if metadata["merge_rule"] else "0"
    parts = [_describe_values(metadata), f"{zero} is {metadata['zero']}"]
    for meaning in ("background", "void"):
        if values := metadata.get(meaning):
            parts.append(
                f"{format_truncated_list(values)} {'are' if values[1:] else 'is'} {meaning}"
            )
    return ", ".join(parts)


def describe_reading(tables: OverlapTables) -> str:
    truth, pred = (_describe_side(tables.metadata[side]) for side in SIDES)
    dims = tables.metadata["truth"].get("dims")
    layout = [
        *(["frames of sequences"] if has_sequences(tables.coords) else []),
        *([f"axes {', '.join(dims)}"] if dims else []),
    ]
    values = f"Both sides: {truth}" if truth == pred else f"Truth: {truth}. Prediction: {pred}"
    return "; ".join([values, *layout]) + "."
