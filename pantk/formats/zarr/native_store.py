"""The parts common to all native stores: the format marker and the file manifest."""

import json
import warnings
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import msgspec
import xarray as xr
import zarr
from zarr.codecs import ZstdCodec
from zarr.storage import WrapperStore

from pantk.core.interrupts import defer_interrupts
from pantk.errors import InputError, UnreadableError, wrap_read_errors
from pantk.formats.coco.document import to_builtin
from pantk.formats.safe_write import is_system_file, validate_not_input, validate_replaceable

from . import upgrade
from .object_encoding import as_storable, restore_objects
from .stores import ROOT, Store, write_store_atomically

FORMAT = 2
MARKER = "pantk"
CONTENTS = "pantk_contents"
"""The subgroup that holds the manifest. xarray copies a store's attributes but not its subgroups,
so a copy never has a stale manifest."""
CODEC = ZstdCodec(level=3, checksum=True)
_OPEN_FUNCTIONS = {"labels": "pantk.open_zarr", "result": "pantk.open_result"}


def read_root_metadata(store: Store) -> dict[str, Any] | None:
    """Return the root metadata if `store` has pantk's marker, else None."""
    with wrap_read_errors(store):
        data = store.read(ROOT)
    try:
        root = json.loads(data or "")
        return root if isinstance(root["attributes"][MARKER], dict) else None
    except ValueError, KeyError, TypeError:
        return None


def create_missing_key_error(store: object, key: str) -> UnreadableError:
    return UnreadableError(f"{store} is incomplete: {key} is missing. Copy it again.")


class _StrictStore(WrapperStore):
    """Raises for a missing file that zarr would read as empty, and needs no directory listing."""

    def __init__(
        self, store: Store, array_names: list[str] | None, is_required: Callable[[str], bool]
    ) -> None:
        super().__init__(store.to_zarr_store())
        self.location, self.array_names, self.is_required = store, array_names, is_required

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        data = await self._store.get(key, prototype, byte_range)
        is_array_metadata = key.removesuffix(f"/{ROOT}") in (self.array_names or ())
        if data is None and (is_array_metadata or self.is_required(key)):
            raise create_missing_key_error(self.location, key)
        return data

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        if prefix or self.array_names is None:
            async for name in self._store.list_dir(prefix):
                yield name
        else:
            for name in self.array_names:
                yield name


@dataclass(frozen=True)
class NativeStore:
    store: Store
    marker: dict[str, Any]
    array_names: list[str] | None
    """None if the root has no consolidated metadata."""
    files: Collection[str] | upgrade.Format1Files | None
    """The files that pantk wrote. None if another program copied the store."""
    metadata: dict[str, Any]

    @classmethod
    def open(cls, store: Store, kind: str) -> NativeStore:
        root = read_root_metadata(store)
        if root is None:
            raise UnreadableError(
                f"{store} is not a pantk store, or is a partial one: it has no {ROOT} with "
                "pantk's marker."
            )
        marker = root["attributes"][MARKER]
        if marker.get("format") not in range(1, FORMAT + 1):
            raise InputError(
                f"{store} has store format {marker.get('format')}, and this pantk reads up to "
                f"{FORMAT}. Upgrade pantk to open it."
            )
        if marker.get("kind") != kind:
            open_function = _OPEN_FUNCTIONS.get(str(marker.get("kind")), "a newer pantk")
            raise InputError(
                f"{store} holds {marker.get('kind')!r}, not {kind!r}. Open it with {open_function}."
            )
        with wrap_read_errors(store):
            nodes = (root.get("consolidated_metadata") or {}).get("metadata")
            array_names = nodes and [name for name in nodes if name != CONTENTS and "/" not in name]
            if marker["format"] == 1:
                return cls(store, marker, array_names, upgrade.get_expected_files(store, root), {})
            manifest_json = store.read(f"{CONTENTS}/{ROOT}")
            if manifest_json is None and CONTENTS in (nodes or ()):
                raise create_missing_key_error(store, f"{CONTENTS}/{ROOT}")
            manifest = json.loads(manifest_json)["attributes"] if manifest_json else {}
        files = frozenset({ROOT, f"{CONTENTS}/{ROOT}", *manifest["files"]}) if manifest else None
        return cls(store, marker, array_names, files, manifest)

    def is_required(self, key: str) -> bool:
        """Whether `key` must exist. zarr omits the files of empty chunks."""
        if isinstance(self.files, upgrade.Format1Files):
            return self.files.is_required(key)
        return self.files is not None and key in self.files

    def to_zarr_store(self, unchecked_arrays: Collection[str] = ()) -> Any:
        return _StrictStore(
            self.store, self.array_names, _RequiredKeyPredicate(self, unchecked_arrays)
        )

    def open_dataset(self, unchecked_arrays: Collection[str] = (), **options: Any) -> xr.Dataset:
        with wrap_read_errors(self.store):
            opened = xr.open_zarr(
                self.to_zarr_store(unchecked_arrays), consolidated=False, zarr_format=3, **options
            )
            return restore_objects(opened.drop_encoding())

    def load_small_variables(self, excluded_names: Iterable[str] = ()) -> xr.Dataset:
        with wrap_read_errors(self.store):
            return self.open_dataset(chunks=None, drop_variables=list(excluded_names)).load()


@dataclass(frozen=True)
class _RequiredKeyPredicate:
    native_store: NativeStore
    unchecked_arrays: Collection[str]

    def __call__(self, key: str) -> bool:
        return key.partition("/")[0] not in self.unchecked_arrays and self.native_store.is_required(
            key
        )


@contextmanager
def create_store(
    store: Store, kind: str, overwrite: bool, input_locations: Iterable[str] = ()
) -> Iterator[Store]:
    """Yield a temporary store, which replaces `store` if the block succeeds."""

    def validate_overwrite() -> None:
        if not (keys := list(filterfalse(is_system_file, store.list_keys()))):
            return
        try:
            files = NativeStore.open(store, kind).files
        except InputError:
            files = None
        unlisted_keys = [key for key in keys if files is None or key not in files]
        validate_replaceable(
            store, overwrite=overwrite, is_pantk_output=files is not None, added=unlisted_keys
        )

    validate_not_input(store.url, input_locations)
    with write_store_atomically(store, validate_overwrite) as temporary_store:
        yield temporary_store


@defer_interrupts()  # zarr's I/O thread would keep writing to a store that is being deleted
def finalize_store(
    temporary_store: Store, dataset: xr.Dataset, marker: dict[str, Any], **manifest: Any
) -> None:
    """Write `dataset`, then the manifest, and last the marker to `temporary_store`."""
    target = temporary_store.to_zarr_store(read_only=False)
    storable = as_storable(dataset.drop_encoding())
    storable.attrs, marker = msgspec.to_builtins(
        (storable.attrs, marker), enc_hook=to_builtin, builtin_types=()
    )
    encoding: Any = {name: {"compressors": [CODEC]} for name in storable.variables}
    with warnings.catch_warnings():
        # Consolidated metadata is not yet in the zarr 3 specification, but xarray looks for it.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        storable.to_zarr(
            target, mode="a", zarr_format=3, consolidated=False, write_empty_chunks=True,
            encoding=encoding,
        )  # fmt: skip
        zarr.create_group(
            target, path=CONTENTS, attributes={"files": temporary_store.list_keys(), **manifest}
        )
        zarr.consolidate_metadata(target)
        zarr.open_group(target, mode="r+").attrs[MARKER] = {**marker, "format": FORMAT}
