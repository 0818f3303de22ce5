"""No writer function or command deletes or replaces files that pantk did not write."""

import errno
import json
import os
import shutil
import stat

import dask.array as da
import numpy as np
import pytest

import pantk
from pantk.cli import main
from pantk.formats import safe_write

PIXELS = [[1, 1, 0, 2]]
WRITERS = {
    "a.zarr": lambda path, **options: pantk.to_zarr(PIXELS, path, **options),
    "a.json": lambda path, **options: pantk.to_coco(PIXELS, path, **options),
    "rle.json": lambda path, **options: pantk.to_coco(PIXELS, path, format="rle", **options),
    "run.zarr": lambda path, **options: pantk.evaluate(PIXELS, PIXELS).save(path, **options),
    "a.html": lambda path, **options: pantk.evaluate(PIXELS, PIXELS).to_html(
        path, worst=0, **options
    ),
}


def read_files(path):
    files = [path] if path.is_file() else sorted(p for p in path.rglob("*") if p.is_file())
    return {file: file.read_bytes() for file in files}


@pytest.fixture
def on_first_flush(monkeypatch):
    """Registers a callback that runs once, after the temporary output is written, before rename."""

    def register_callback(callback):
        flush, pending = safe_write.run_in_threads, [callback]

        def call_then_flush(*arguments):
            if pending:
                pending.pop()()
            flush(*arguments)

        monkeypatch.setattr(safe_write, "run_in_threads", call_then_flush)

    return register_callback


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("kind", ["file", "directory"])
@pytest.mark.parametrize("name", WRITERS)
def test_file_created_during_write_is_preserved(tmp_path, on_first_flush, name, kind, overwrite):
    target = tmp_path / name
    user_file = target if kind == "file" else target / "notes.txt"
    on_first_flush(lambda: (user_file.parent.mkdir(exist_ok=True), user_file.write_text("mine")))
    with pytest.raises(FileExistsError, match="new output is kept at") as raised:
        WRITERS[name](target, overwrite=overwrite)
    assert user_file.read_text() == "mine"
    (temporary_path,) = tmp_path.glob(f".{name}.draft-*")
    assert str(temporary_path) in str(raised.value)


@pytest.mark.parametrize("name", ["a.zarr", "a.json"])
def test_last_of_two_concurrent_writes_fails(tmp_path, on_first_flush, capsys, name):
    np.save(tmp_path / "slow.npy", [[1, 1, 1, 1]])
    np.save(tmp_path / "quick.npy", PIXELS)
    target, exit_codes = str(tmp_path / name), []
    on_first_flush(
        lambda: exit_codes.append(main(["convert", str(tmp_path / "quick.npy"), target]))
    )
    exit_codes.append(main(["convert", str(tmp_path / "slow.npy"), target]))
    assert exit_codes == [0, 1]
    assert f".{name}.draft-" in capsys.readouterr().err
    assert pantk.evaluate(target, PIXELS).pq == 1


def test_preserved_temporary_store_is_complete(tmp_path, on_first_flush):
    on_first_flush(lambda: pantk.to_zarr([[7]], tmp_path / "a.zarr"))
    with pytest.raises(FileExistsError):
        pantk.to_zarr(PIXELS, tmp_path / "a.zarr")
    (temporary_path,) = tmp_path.glob(".a.zarr.draft-*")
    assert pantk.open_zarr(temporary_path).labels.values.tolist() == [PIXELS]


@pytest.mark.parametrize("kind", ["file", "directory"])
def test_file_created_after_last_check_is_preserved(tmp_path, kind):
    target, checks = tmp_path / "out", []
    user_file = target if kind == "file" else target / "notes.txt"

    def check():
        checks.append(None)
        if len(checks) == 2:
            user_file.parent.mkdir(exist_ok=True)
            user_file.write_text("mine")

    with (
        pytest.raises(FileExistsError),
        safe_write.write_atomically(target, check=check) as (temporary_path,),
    ):
        temporary_path.write_text("new") if kind == "file" else temporary_path.mkdir()
    assert user_file.read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "added_path"),
    [
        ("a.zarr", "a.zarr/model.pt"),
        ("a.zarr", "a.zarr/labels/c/model.pt"),
        ("run.zarr", "run.zarr/plots/model.pt"),
        ("a.json", "a/model.pt"),
    ],
)
def test_user_file_inside_output_prevents_overwrite(tmp_path, name, added_path):
    WRITERS[name](tmp_path / name)
    (tmp_path / added_path).parent.mkdir(exist_ok=True)
    (tmp_path / added_path).write_text("weights")
    before = read_files(tmp_path)
    with pytest.raises(FileExistsError, match=r"model\.pt"):
        WRITERS[name](tmp_path / name, overwrite=True)
    assert read_files(tmp_path) == before
    (tmp_path / added_path).rename((tmp_path / added_path).with_name(".DS_Store"))
    WRITERS[name](tmp_path / name, overwrite=True)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_store_extended_or_copied_by_xarray_is_not_overwritten(tmp_path):
    import xarray as xr

    pantk.to_zarr(PIXELS, tmp_path / "a.zarr")
    xarray_dataset = xr.open_zarr(tmp_path / "a.zarr")
    xarray_dataset.to_zarr(tmp_path / "b.zarr")
    xr.Dataset({"mine": ("image", [3.5])}, attrs=xarray_dataset.attrs).to_zarr(
        tmp_path / "a.zarr", mode="a"
    )
    for name, pattern in (("a.zarr", "mine/"), ("b.zarr", "not pantk's own")):
        with pytest.raises(FileExistsError, match=pattern):
            pantk.to_zarr(PIXELS, tmp_path / name, overwrite=True)


@pytest.mark.parametrize("name", WRITERS)
def test_every_file_is_flushed_before_rename(tmp_path, monkeypatch, name):
    flushed_inodes, fsync = set(), os.fsync

    def record_fsync(descriptor):
        if not (tmp_path / name).exists():
            flushed_inodes.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record_fsync)
    WRITERS[name](tmp_path / name)
    assert {path.stat().st_ino for path in tmp_path.rglob("*")} <= flushed_inodes


def test_hard_link_to_input_is_not_overwritten(tmp_path):
    """A hard link gives one file two names, as a case-insensitive file system does."""
    pantk.to_coco(PIXELS, tmp_path / "a.json", format="rle")
    os.link(tmp_path / "a.json", tmp_path / "A.json")
    with pytest.raises(FileExistsError, match="being read"):
        pantk.to_coco(tmp_path / "a.json", tmp_path / "A.json", format="rle", overwrite=True)


def test_no_writer_writes_into_its_input(tmp_path):
    store = tmp_path / "a.zarr"
    pantk.to_zarr(PIXELS, store)
    result = pantk.evaluate(store, PIXELS)
    dask_dataset = pantk.from_arrays(da.from_zarr(store / "labels") + 1, dims=("image", "y", "x"))
    for write in (
        lambda: result.save(store / "run.zarr"),
        lambda: result.to_html(store / "a.html", worst=0),
        lambda: pantk.to_zarr(dask_dataset, store, overwrite=True),
        lambda: pantk.to_zarr(store, store.as_uri(), overwrite=True),
    ):
        with pytest.raises(FileExistsError, match="being read"):
            write()
    pantk.to_zarr(pantk.open_zarr(store).load(), store, overwrite=True)


def test_failed_rename_restores_old_output(tmp_path, monkeypatch):
    pantk.to_coco(PIXELS, tmp_path / "a.json")
    before, rename = read_files(tmp_path), safe_write._rename_exclusive

    def rename_or_raise(source, destination):
        if ".json.draft-" in source.name:
            raise OSError("No space left on device")
        rename(source, destination)

    monkeypatch.setattr(safe_write, "_rename_exclusive", rename_or_raise)
    with pytest.raises(OSError, match="No space left"):
        pantk.to_coco([[5]], tmp_path / "a.json", overwrite=True)
    (temporary_path,) = tmp_path.glob(".a.json.draft-*")
    assert len(json.loads(temporary_path.read_text())["annotations"]) == 1
    temporary_path.unlink()
    shutil.rmtree(*tmp_path.glob(".a.draft-*"))
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("name", ["a.zarr", "a.json", "run.zarr"])
def test_overwrite_ignores_appledouble_files(tmp_path, name):
    WRITERS[name](tmp_path / name)
    for path in list(tmp_path.glob("*/**/*")):
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07")
    WRITERS[name](tmp_path / name, overwrite=True)
    assert not list(tmp_path.rglob("._*"))


@pytest.mark.parametrize("name", ["a.html", "a.json"])
def test_overwrite_replaces_an_empty_file(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        WRITERS[name](tmp_path / name)
    WRITERS[name](tmp_path / name, overwrite=True)
    assert (tmp_path / name).stat().st_size > 0


def fail_directory_fsync(monkeypatch, error_number):
    fsync = os.fsync

    def sync_files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(error_number, os.strerror(error_number))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", sync_files_only)


@pytest.mark.parametrize("name", WRITERS)
def test_write_succeeds_without_directory_fsync_or_hard_links(tmp_path, monkeypatch, name):
    def raise_permission_error(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    fail_directory_fsync(monkeypatch, errno.EINVAL)
    monkeypatch.setattr(os, "link", raise_permission_error)
    WRITERS[name](tmp_path / name)
    WRITERS[name](tmp_path / name, overwrite=True)
    assert (tmp_path / name).exists()
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", WRITERS)
def test_failed_flush_preserves_old_and_temporary_output(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    before = read_files(tmp_path)
    fail_directory_fsync(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="new output is kept at") as raised:
        WRITERS[name](tmp_path / name, overwrite=True)
    (temporary_path,) = tmp_path.glob(f".{name}.draft-*")
    assert str(temporary_path) in str(raised.value)
    assert before.items() < read_files(tmp_path).items()


@pytest.mark.parametrize("character", "#?")
@pytest.mark.parametrize("name", WRITERS)
def test_file_urls_keep_fragment_and_query_characters(tmp_path, name, character):
    names = [f"run{character}{number}{name}" for number in (1, 2)]
    for file_name in names:
        WRITERS[name](f"file://{tmp_path}/{file_name}", overwrite=True)
    assert [(tmp_path / file_name).exists() for file_name in names] == [True, True]


def test_file_urls_are_percent_decoded_and_may_name_localhost(tmp_path):
    store = tmp_path / "my run#1.zarr"
    pantk.evaluate([[1, 1, 1, 1]], [[1, 1, 1, 0]]).save(store.as_uri())
    for location in (store, store.as_uri(), f"file://localhost{store}"):
        assert pantk.open_result(location).pq == 0.75


@pytest.mark.parametrize("name", WRITERS)
def test_file_url_with_host_raises(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pantk.InputError, match="host 'server'"):
        WRITERS[name](f"file://server/share/{name}")
    assert not list(tmp_path.iterdir())
