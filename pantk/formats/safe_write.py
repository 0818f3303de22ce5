"""Atomic writes: to a temporary sibling of the target, which is renamed when complete."""

import errno
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pantk.core.interrupts import defer_interrupts
from pantk.errors import InputError, format_truncated_list

IO_THREADS = 16
_FSYNC_UNSUPPORTED = {errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF, errno.EACCES}
"""The errors of fsync on SMB, WSL and FUSE mounts, and on directories on Windows."""


class WriteRefusedError(InputError, FileExistsError):
    """The write would destroy existing data."""


def to_local_path(location: str | os.PathLike) -> str | None:
    """Return the absolute path of a path or a file:// URL, or None for any other URL."""
    path = os.fspath(location)
    if "://" not in path:
        return os.path.abspath(os.path.expanduser(path))
    import fsspec  # slow to import

    scheme, remainder = fsspec.core.split_protocol(path)
    local_schemes = fsspec.get_filesystem_class("file").protocol
    if scheme not in local_schemes:
        return None
    host = remainder.partition("/")[0]
    if host == "localhost":
        remainder = remainder.removeprefix(host)
    elif host not in ("", ".", "..", "~") and not os.path.splitdrive(host)[0]:
        raise InputError(
            f"{path} names the host {host!r}, but a file:// URL must be local, as in "
            "file:///data/run.zarr. For a network share, pass the path at which it is mounted."
        )
    # Path.as_uri() percent-encodes, and fsspec does not decode.
    return os.path.abspath(unquote(fsspec.url_to_fs(f"file://{remainder}")[1]))


def is_system_file(path: str | os.PathLike) -> bool:
    """Whether `path` is metadata that macOS or Windows adds to a directory, not user data."""
    name = os.path.basename(path)
    return name in (".DS_Store", "Thumbs.db", "desktop.ini") or name.startswith("._")


def validate_replaceable(
    target: object, *, overwrite: bool, is_pantk_output: bool, added: Iterable[str] = ()
) -> None:
    """Raise unless the existing `target` may be replaced. `added` files are not pantk's output."""
    if not is_pantk_output:
        raise WriteRefusedError(
            f"{target} exists and is not pantk's own output of this kind, so it is never replaced. "
            "Choose another path."
        )
    if added := sorted(name for name in added if not is_system_file(name)):
        raise WriteRefusedError(
            f"{target} holds {format_truncated_list(added)}, which is not pantk's own output, so "
            "it is never replaced. Move those files, or choose another path."
        )
    if not overwrite:
        raise WriteRefusedError(
            f"{target} exists. Pass overwrite=True (--overwrite) to replace it."
        )


def validate_not_input(target: str | os.PathLike, reading: Iterable[str]) -> None:
    """Raise if `target` is, contains or is inside a file or store that is being read."""

    @cache
    def get_ancestry(path: str) -> tuple[Any, ...]:
        """Identify `path` and its ancestors by inode, which is independent of path spelling."""
        try:
            status = os.stat(path)
            identity: Any = (status.st_dev, status.st_ino) if status.st_ino else path
        except OSError:
            identity = path
        parent = os.path.dirname(path)
        return (identity, *(get_ancestry(parent) if parent != path else ()))

    cached_realpath = cache(os.path.realpath)

    def get_identities(location: str | os.PathLike) -> tuple[Any, ...]:
        if (path := to_local_path(location)) is not None:
            directory, name = os.path.split(path)
            is_link = os.path.islink(path)
            return get_ancestry(
                os.path.realpath(path)
                if is_link
                else os.path.join(cached_realpath(directory), name)
            )
        names = os.fspath(location).rpartition("://")[2].strip("/").split("/")
        return tuple(tuple(names[:length]) for length in range(len(names), 0, -1))

    target_ids = get_identities(target)
    for path in reading:
        input_ids = get_identities(path)
        if input_ids[0] in target_ids or target_ids[0] in input_ids:
            raise WriteRefusedError(
                f"Writing {target} would change {path}, which is being read. Choose another path."
            )


def is_occupied(path: Path) -> bool:
    """Whether replacing `path` would delete data. An empty file or directory holds none."""
    if path.is_dir():
        return not all(map(is_system_file, path.iterdir()))
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


def make_temporary_name(name: str, purpose: str) -> str:
    """Return a unique hidden name without glob characters, which libraries could expand."""
    return f".{re.sub(r'[][*?]', '_', name)[:60]}.{purpose}-{uuid.uuid4().hex[:8]}"


def run_in_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    """Call `function` on each of `items` in threads. For I/O-bound calls."""
    batches = [items[start::IO_THREADS] for start in range(min(IO_THREADS, len(items)))]
    with ThreadPoolExecutor(IO_THREADS, thread_name_prefix="pantk") as pool:
        list(pool.map(lambda batch: list(map(function, batch)), batches))


def create_commit_error(error: Exception, temporary_paths: Iterable[object]) -> InputError:
    """Return the error for complete temporary output that could not be moved to the target."""
    cause = str(error) if isinstance(error, InputError) else f"{error}."
    if isinstance(error, FileExistsError):
        cause = f"The target changed while pantk was writing. {cause}"
    return WriteRefusedError(
        f"{cause} The new output is kept at {' and '.join(map(str, temporary_paths))}."
    )


def _remove(path: Path) -> None:
    if path.is_dir():
        with suppress(OSError):  # a disk may take a millisecond to free each file
            run_in_threads(os.unlink, _list_descendants(path, include_directories=False))
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _list_descendants(path: Path, *, include_directories: bool) -> list[str]:
    return [
        os.path.join(parent, name)
        for parent, directories, files in os.walk(path)
        for name in (files + directories if include_directories else files)
    ]


def _flush(path: str | Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _FSYNC_UNSUPPORTED:
            raise


def _rename_exclusive(source: Path, destination: Path) -> None:
    """Rename, or raise if `destination` exists. `Path.rename` alone would replace a file."""
    if source.is_file():
        try:
            os.link(source, destination)
        except OSError:  # the destination exists, or the file system has no hard links
            if os.path.lexists(destination):
                raise FileExistsError(f"{destination} exists") from None
        else:
            source.unlink()
            return
    source.rename(destination)


def _commit(
    temporary_paths: Sequence[Path], targets: Sequence[Path], check: Callable[[], object]
) -> None:
    """Back up the old outputs and rename `temporary_paths`. On error, undo every rename."""
    # Only targets that exist before `check` are backed up. One created later fails the rename.
    backups = [
        (target, target.with_name(make_temporary_name(target.name, "old")))
        for target in reversed(targets)
        if target.exists()
    ]
    replacements = [pair for pair in zip(temporary_paths, targets, strict=True) if pair[0].exists()]
    check()
    attempted: list[tuple[Path, Path]] = []
    try:
        for source, destination in (*backups, *replacements):
            attempted.append((source, destination))
            _rename_exclusive(source, destination)
        for directory in {target.parent for target in targets}:
            _flush(directory)
    except BaseException:
        for source, destination in reversed(attempted):
            if not source.exists():
                _rename_exclusive(destination, source)
            elif destination.exists() and destination.samefile(source):  # linked, not yet unlinked
                destination.unlink()
        raise
    for _, backup in backups:
        _remove(backup)


@contextmanager
def write_atomically(*targets: Path, check: Callable[[], object]) -> Iterator[Sequence[Path]]:
    """Yield a temporary path for each target, then rename them to the targets, in order.

    `check` raises if the targets may not be replaced. It runs before and after the write.
    The last target marks the output as complete, so its old version is backed up first. A target
    whose temporary path was not created is deleted. If the commit fails, the complete temporary
    output is preserved.
    """
    check()
    targets = tuple(target.resolve() for target in targets)
    temporary_paths = [
        target.with_name(make_temporary_name(target.name, "draft")) for target in targets
    ]
    for target in targets:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise WriteRefusedError(
                f"Cannot create the directory {target.parent}: {error.strerror}. "
                "Choose another path."
            ) from error
    written: list[Path] = []
    keep_temporary = False
    try:
        yield temporary_paths
        written = [temporary_path for temporary_path in temporary_paths if temporary_path.exists()]
        nested = (
            _list_descendants(temporary_path, include_directories=True)
            for temporary_path in written
        )
        run_in_threads(_flush, [*chain.from_iterable(nested), *written])
        with defer_interrupts():
            keep_temporary = True
            _commit(temporary_paths, targets, check)
    except Exception as error:
        if not written:
            raise
        keep_temporary = True
        raise create_commit_error(error, written) from error
    finally:
        if not keep_temporary:
            with defer_interrupts():
                for temporary_path in temporary_paths:
                    _remove(temporary_path)


def write_text(
    path: str | os.PathLike, text: str, *, overwrite: bool, is_pantk_output: Callable[[Path], bool]
) -> None:
    if (absolute_path := to_local_path(path)) is None:
        raise InputError(f"path must be local, got {path}.")
    target = Path(absolute_path)

    def check() -> None:
        if target.exists():
            is_replaceable = target.is_file() and (
                not is_occupied(target) or is_pantk_output(target)
            )
            validate_replaceable(path, overwrite=overwrite, is_pantk_output=is_replaceable)

    with write_atomically(target, check=check) as (temporary_path,):
        temporary_path.write_text(text, encoding="utf-8")
