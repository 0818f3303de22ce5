"""The options for reading labels, which mean the same in every format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pantk import presets
from pantk.core.categories import Categories, as_categories
from pantk.core.encodings import BACKGROUND, CHANNELS_DIVISOR, ENCODINGS
from pantk.core.keys import parse_integer
from pantk.core.maps import LabelMaps
from pantk.core.runs import VOID
from pantk.errors import InputError, validate_choice
from pantk.presets.preset import Layers
from pantk.validation.assumptions import BARE_CLASSES

from .coco.document import parse_json_option

MAX_PIXELS = 1 << 30
"""The largest PNG, mask or compressed file: formats that are read a whole image at a time."""
PACKING_OPTIONS = frozenset({"encoding", "divisor", "crowd_instance"})
VALUE_OPTIONS = PACKING_OPTIONS | {"void", "background", "category_map"}
"""The options that define how pixel values are decoded."""
ARRAY_OPTIONS = VALUE_OPTIONS | {"crowds", "fuse_stuff", "dims", "channel"}


@dataclass(frozen=True)
class ReadOptions:
    """None means that an option was not given. The readers' docstrings describe each."""

    like: LabelMaps | None = None
    categories: Any = None
    category_map: Any = None
    encoding: str | None = None
    divisor: int | None = None
    void: Any = None
    background: Any = None
    crowd_instance: int | None = None
    crowds: bool | None = None
    fuse_stuff: bool | None = None
    components: bool | None = None
    connectivity: int | None = None
    spacing: Any = None
    dims: Sequence[str] | None = None
    channel: int | None = None
    key: str | None = None
    semantic_key: str | None = None
    alpha: str | None = None
    semantic: Any = None
    segments: Any = None
    image_ids: Any = None
    sequence: Any = None
    frame: Any = None
    folder: Any = None
    overlap: str | None = None
    level: int | str | None = None
    offset: Sequence[int] | None = None
    storage_options: Any = None
    reference: bool = False
    """Read as the reference evaluator and hotcoco do, which accept ambiguous input."""
    fused_by_default: bool = False
    """Whether the source leaves several segments per stuff class, as Hugging Face does."""
    explicit_pairing: frozenset[str] = frozenset()
    """Which of "pair_by" and "align" are set explicitly, so that readers skip inferring them."""

    shared_names: frozenset[str] = frozenset()
    """The options that were given for both sides, so that one of them may have no use for them."""
    category_preset: presets.Preset | None = None
    """The dataset whose name or config file was given as `categories`."""

    def __post_init__(self) -> None:
        set_field = partial(object.__setattr__, self)
        if self.encoding is not None and self.encoding not in ENCODINGS:
            encoding_presets = [
                name for name in presets.NAMES if presets.load_preset(name).encoding
            ]
            if self.encoding in presets.NAMES and self.encoding not in encoding_presets:
                raise InputError(
                    f'"{self.encoding}" is only a list of classes, not an encoding. COCO files '
                    f'need neither. For label maps, pass categories="{self.encoding}" with their '
                    "own encoding=, divisor= or semantic=.",
                    options=["encoding", "semantic", "divisor"],
                )
            validate_choice("encoding", self.encoding, [*ENCODINGS, *encoding_presets])
        if self.alpha is not None:
            validate_choice("alpha", self.alpha, ["ignore"])
        if self.components is not None:
            if not isinstance(self.components, bool | np.bool_):
                raise InputError(f"components must be True or False, got {self.components!r}.")
            set_field("components", bool(self.components))
        for name in ("divisor", "channel", "crowd_instance", "connectivity"):
            if getattr(self, name) is not None:
                set_field(name, parse_integer(getattr(self, name), name))
        for name in ("void", "background"):
            if getattr(self, name) is not None:
                set_field(name, _parse_marker_values(getattr(self, name), name))
        if conflicts := set(self.void or ()) & set(self.background or ()):
            raise InputError(f"{min(conflicts)} cannot be both void and background.")
        if self.dims is not None and not (
            isinstance(self.dims, Sequence) and all(isinstance(dim, str) for dim in self.dims)
        ):
            raise InputError(
                f'dims must be axis names, such as ("z", "y", "x"), got {self.dims!r}.'
            )
        if self.divisor is not None and self.divisor < 1:
            raise InputError(f"divisor must be at least 1, got {self.divisor}.")
        if self.divisor is not None and self.encoding not in (
            None,
            "packed",
            "packed_things",
            "mmdet",
        ):
            raise InputError(
                'divisor= requires encoding="packed", "packed_things" or "mmdet", got '
                f"{self.encoding!r}.",
                options=["divisor"],
            )
        if self.crowd_instance is not None and self.encoding == "semantic":
            raise InputError(
                f'crowd_instance={self.crowd_instance} has no effect with encoding="semantic", '
                "which has no instance numbers."
            )
        if self.category_map is not None:
            set_field("category_map", parse_json_option(self.category_map, "id2label"))
        if self.categories is not None and not isinstance(self.categories, Categories):
            categories = parse_json_option(self.categories, "categories")
            if isinstance(categories, str):
                validate_choice("A preset of categories", categories, presets.NAMES)
                if not presets.load_preset(categories).categories:
                    raise InputError(
                        f'The classes of "{categories}" depend on its version. Pass its config '
                        "file as categories=."
                    )
                set_field("category_preset", presets.load_preset(categories))
            else:
                set_field(
                    "category_preset",
                    presets.parse_dataset_config(categories)
                    if isinstance(categories, Mapping)
                    else None,
                )
            set_field(
                "categories",
                as_categories(
                    self.category_preset.categories if self.category_preset else categories
                ),
            )

    @property
    def preset(self) -> presets.Preset | None:
        """The preset that `encoding` names, or its version from a config file in `categories`."""
        preset = presets.load_preset(self.encoding) if self.encoding in presets.NAMES else None
        if preset and preset.from_config and self.category_preset:
            return (
                self.category_preset
                if self.category_preset.from_config is preset.from_config
                else preset
            )
        return preset

    @property
    def layers(self) -> Layers | None:
        return None if self.preset is None else self.preset.layers

    @property
    def has_channels(self) -> bool:
        """Whether the arrays are expected to have an axis of channels."""
        return self.encoding == "channels" or self.channel is not None or bool(self.layers)

    def get_explicit_options(self) -> dict[str, Any]:
        """Return the options that the user set, by name."""
        internal_fields = (
            "reference",
            "fused_by_default",
            "explicit_pairing",
            "shared_names",
            "category_preset",
        )
        return {k: v for k, v in vars(self).items() if v is not None and k not in internal_fields}

    def resolve_categories(self, file_categories: Categories | None = None) -> Categories | None:
        """Return the first that is set of `categories`, `file_categories` and the truth's.

        A `category_map` targets the truth's categories, so they then precede `file_categories`.
        """
        truth_categories = None if self.like is None else self.like.categories
        is_mapped = self.category_map is not None and not self.pairs_categories
        return (
            self.categories
            or (truth_categories if is_mapped else None)
            or file_categories
            or truth_categories
        )

    @property
    def pairs_categories(self) -> bool:
        """Whether `category_map` only says how two lists of categories correspond."""
        return isinstance(self.category_map, str) and self.category_map in ("name", "id")


def inherit_encoding(options: ReadOptions) -> ReadOptions:
    """Return `options` with the encoding of `options.like`, or unchanged if they specify one.

    With one category, a label map is read as instances, which needs no encoding. Nothing is
    inherited if only the truth has a `category_map`, since either numbering could be meant, or if
    its classes came from a second array.
    """
    like = options.like
    if like is None or not like.encoding.carries_class or len(like.categories or ()) == 1:
        return options
    if options.get_explicit_options().keys() & {
        *PACKING_OPTIONS,
        "semantic",
        "semantic_key",
        "segments",
        "channel",
    }:
        return options
    encoding = like.encoding
    preset = presets.load_preset(encoding.preset) if encoding.preset else None
    is_mapped = encoding.category_map is not None and not (
        preset and (preset.from_config or encoding.category_map == preset.category_map)
    )
    has_two_arrays = encoding.divisor == CHANNELS_DIVISOR and not (preset and preset.layers)
    if has_two_arrays or (is_mapped and options.category_map is None):
        return options
    if preset:
        return replace(options, encoding=encoding.preset)
    changes: dict[str, Any] = {
        "encoding": None if BARE_CLASSES.is_assumed_by(encoding) else encoding.kind
    }
    if encoding.class_only_below:
        changes["encoding"] = "packed_things"
    if encoding.kind != "semantic":
        changes["divisor"] = encoding.divisor
    if options.void is None and options.background is None:
        background = tuple(VOID if value == BACKGROUND else value for value in encoding.background)
        changes |= {"void": encoding.void, "background": background or None}
    return replace(options, **changes)


def _parse_marker_values(markers: Any, name: str) -> tuple[int, ...]:
    """Parse one value or several. NaN reads as -1. Tools use the largest uint64 for "no label"."""
    markers = markers.tolist() if hasattr(markers, "tolist") else markers
    values = (
        list(markers)
        if isinstance(markers, Iterable) and not isinstance(markers, str)
        else [markers]
    )
    special_values = {str(2**64 - 1): 2**64 - 1, "nan": VOID}
    return tuple(special_values.get(str(value)) or parse_integer(value, name) for value in values)


def validate_pixel_count(shape: Sequence[int] | np.ndarray, description: str) -> None:
    if np.prod(shape, dtype=float) > MAX_PIXELS:
        raise InputError(
            f"{description} claims {' × '.join(map(str, shape))} pixels, over the limit of "
            f"{MAX_PIXELS:,}. Keep larger maps in zarr, tiled TIFF or .npy."
        )
