"""The location of a local or remote zarr hierarchy, and atomic writes to it."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import fsspec
from zarr.storage import FsspecStore, LocalStore

from pantk.core.interrupts import defer_interrupts
from pantk.errors import InputError, UnreadableError, get_safe_cause, mask_credentials
from pantk.formats.safe_write import (
    create_commit_error,
    make_temporary_name,
    run_in_threads,
    to_local_path,
    write_atomically,
)

ROOT = "zarr.json"
_PUBLIC_OPTIONS = {"anon", "endpoint_url", "profile", "region_name", "requester_pays"}
"""The storage options that never contain a secret."""


class _LocalStore(LocalStore):
    async def set_if_not_exists(self, key: str, value: Any) -> None:
        """zarr's version needs hard links, which some mounts lack. There is only one writer."""
        if not await self.exists(key):
            await self.set(key, value)


@dataclass(frozen=True)
class Store:
    address: str = field(repr=False)
    """A URL including any password, or a local path, made absolute for the workers."""
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_location(cls, location: Any, options: Mapping[str, Any] | None = None) -> Store:
        if not isinstance(location, str | os.PathLike):
            raise InputError(
                f"A store is a path or a URL. For a {type(location).__name__}, use from_arrays."
            )
        return cls(to_local_path(location) or os.fspath(location).rstrip("/"), dict(options or {}))

    def __str__(self) -> str:
        return self.url

    @property
    def url(self) -> str:
        """`address` with its credentials masked, for messages and metadata."""
        return mask_credentials(self.address)

    @property
    def has_credentials(self) -> bool:
        """Whether `address` or `options` may hold a secret."""
        text = " ".join(map(str, (self.address, *self.options.values())))
        return not self.options.keys() <= _PUBLIC_OPTIONS or mask_credentials(text) != text

    @property
    def is_local(self) -> bool:
        return "://" not in self.address

    @property
    def name(self) -> str:
        return self.address.replace(os.sep, "/").rpartition("/")[2]

    def get_sibling(self, name: str) -> Store:
        return replace(self, address=self.address.removesuffix(self.name) + name)

    def get_filesystem(self) -> tuple[Any, str]:
        if self.is_local:
            return fsspec.filesystem("file"), Path(self.address).as_posix()
        return fsspec.url_to_fs(self.address, **self.options)

    def to_zarr_store(self, *, read_only: bool = True) -> Any:
        if self.is_local:
            return _LocalStore(self.address, read_only=read_only)
        return FsspecStore.from_url(self.address, dict(self.options), read_only=read_only)

    def read(self, key: str) -> bytes | None:
        filesystem, path = self.get_filesystem()
        try:
            return filesystem.cat_file(f"{path}/{key}")
        except FileNotFoundError, NotADirectoryError:
            return None

    def write(self, key: str, data: bytes) -> None:
        filesystem, path = self.get_filesystem()
        if self.is_local:
            os.makedirs(os.path.dirname(f"{path}/{key}"), exist_ok=True)
        filesystem.pipe_file(f"{path}/{key}", data)

    def list_keys(self) -> list[str]:
        """List the store's files, bypassing the listing cache. [""] if the store is a file."""
        filesystem, path = self.get_filesystem()
        filesystem.invalidate_cache()
        file_paths = filesystem.find(path)
        if self.is_local:  # a symlink to a directory is user data too
            file_paths += [
                child.as_posix() for child in Path(self.url).rglob("*") if child.is_symlink()
            ]
        return [name[len(path) + 1 :] for name in file_paths if name != f"{path}/"]


@contextmanager
def write_store_atomically(store: Store, check: Callable[[], object]) -> Iterator[Store]:
    """Yield a temporary store that replaces `store` on success, like `write_atomically`."""
    if store.is_local:
        with write_atomically(Path(store.url), check=check) as (path,):
            yield Store(str(path))
        return
    if store.address.startswith(("http://", "https://")):
        raise InputError(f"Cannot write {store}: stores on plain HTTP are read-only.")
    temporary_store, keep_temporary = (
        store.get_sibling(make_temporary_name(store.name, "draft")),
        False,
    )
    try:
        check()
        try:
            yield temporary_store
            with defer_interrupts():
                keep_temporary = True
                _commit_by_copy(temporary_store, store, check)
                _delete_keys(temporary_store, temporary_store.list_keys())
        finally:
            if not keep_temporary:
                with defer_interrupts():
                    _delete_keys(temporary_store, temporary_store.list_keys())
    except Exception as error:
        if keep_temporary:
            raise create_commit_error(error, [temporary_store]) from get_safe_cause(error)
        is_io_error = isinstance(error, OSError) and not isinstance(error, InputError)
        if is_io_error or get_safe_cause(error) is None:
            raise UnreadableError(f"Cannot write {store}: {error}") from get_safe_cause(error)
        raise


def _commit_by_copy(temporary_store: Store, store: Store, check: Callable[[], object]) -> None:
    """Copy, since object stores cannot rename. The root, copied last, marks completion."""
    filesystem, path = store.get_filesystem()
    lock = store.get_sibling(f".{store.name}.lock")
    try:
        filesystem.pipe_file(lock.get_filesystem()[1], b"", mode="create")
    except FileExistsError:
        raise FileExistsError(
            f"Another write holds {lock}; if that write crashed, delete the lock"
        ) from None
    try:
        old_keys, new_keys, source_path = (
            store.list_keys(),
            temporary_store.list_keys(),
            temporary_store.get_filesystem()[1],
        )
        check()
        _delete_keys(store, old_keys)
        for keys in ([key for key in new_keys if key != ROOT], [ROOT]):
            run_in_threads(
                lambda key: filesystem.cp_file(f"{source_path}/{key}", f"{path}/{key}"), keys
            )
    finally:
        filesystem.rm_file(lock.get_filesystem()[1])
        filesystem.invalidate_cache()


def _delete_keys(store: Store, keys: list[str]) -> None:
    """Delete the root first, then the other `keys`. Uses `rm_file`, since `rm` expands globs."""
    filesystem, path = store.get_filesystem()

    def delete_key(key: str) -> None:
        with suppress(FileNotFoundError):
            filesystem.rm_file(f"{path}/{key}")

    for key_group in ([key for key in keys if key == ROOT], [key for key in keys if key != ROOT]):
        run_in_threads(delete_key, key_group)
