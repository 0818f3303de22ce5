import sys

import numpy as np
import pytest
from helpers import assert_same_counts, generate_pair, make_segment
from oracles import compute_reference_counts

import pantk
from pantk.cli import main
from pantk.core.runs import Runs
from pantk.engine import tiles

KEY = "volumes/labels/neuron_ids"
PIXELS = np.array([[1, 1, 0, 2]])


def save_arrays(path, arrays, **options):
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
        return path
    with pytest.importorskip("h5py").File(path, "w") as file:
        for key, pixels in arrays.items():
            file.create_dataset(key, data=pixels, **options)
    return path


@pytest.mark.parametrize("options", [{}, {"chunks": (2, 8, 8), "compression": "gzip"}])
def test_hdf5_is_read_in_tiles(tmp_path, monkeypatch, options):
    truth, _, pred, _ = generate_pair(np.random.default_rng(10), (6, 30, 20))
    segment_lists = [
        [[make_segment(id, 1) for id in np.unique(labels[labels > 0])]] for labels in (truth, pred)
    ]
    path = save_arrays(
        tmp_path / "cremi.h5", {KEY: truth.astype(">u8"), "volumes/p": pred}, **options
    )
    tile_sizes, scan = [], Runs.from_array
    monkeypatch.setattr(
        Runs, "from_array", lambda pixels: tile_sizes.append(pixels.size) or scan(pixels)
    )
    monkeypatch.setattr(tiles, "TILE_PIXELS", 300)
    datasets = [pantk.open_labels(path, key=key, void=0) for key in (KEY, "/volumes/p")]
    assert_same_counts(
        pantk.evaluate(*datasets),
        compute_reference_counts([truth], segment_lists[0], [pred], segment_lists[1]),
    )
    assert max(tile_sizes) < truth.size / 4


@pytest.mark.parametrize("name", ["a.h5", "a.hdf5", "a.npz"])
def test_key_is_required_only_for_multiple_arrays(tmp_path, capsys, name):
    assert pantk.evaluate(save_arrays(tmp_path / name, {"ids": PIXELS}), PIXELS).pq == 1
    path = save_arrays(tmp_path / name, {"ids": PIXELS, "raw": PIXELS * 0.3})
    for options, pattern in (({}, "holds 2 arrays"), ({"key": "id"}, "has no array 'id'")):
        with pytest.raises(pantk.InputError, match=f"{pattern}. Pass key= with one of: ids, raw"):
            pantk.open_labels(path, **options)
    assert main(["eval", "--gt", str(path), "--pred", str(path), "--key", "ids"]) == 0
    assert "100.0" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
def test_3d_array_without_metadata_requires_dims(tmp_path, name):
    path = save_arrays(tmp_path / name, {"maps": np.stack([PIXELS, PIXELS * 0, PIXELS])})
    with pytest.raises(pantk.InputError, match="stack of images or one volume"):
        pantk.open_labels(path)
    stack = pantk.open_labels(path, dims=("image", "y", "x"))
    assert_same_counts(pantk.evaluate(stack, [PIXELS] * 3), {1: (4, 2, 0, 4)})


def test_resolution_attribute_implies_volume(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(save_arrays(tmp_path / "a.h5", {"ids": np.ones((3, 4, 5), int)}), "a") as file:
        file["ids"].attrs["resolution"] = [40, 4, 4]
    assert pantk.open_labels(tmp_path / "a.h5").labels.dims == ("image", "z", "y", "x")


def test_object_array_is_rejected_without_unpickling(tmp_path):
    with pytest.raises(pantk.InputError, match="must be integers"):
        pantk.open_labels(save_arrays(tmp_path / "a.npz", {"a": PIXELS.astype(object)}))


def test_errors_name_unsupported_file_and_missing_extra(tmp_path, monkeypatch):
    path = save_arrays(tmp_path / "a.h5", {"ids": PIXELS})
    (tmp_path / "a.xyz").touch()
    with pytest.raises(pantk.InputError, match=r"a\.xyz has an unsupported .* PNG \(\.png\).*\.h5"):
        pantk.open_labels(tmp_path / "a.xyz")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"pantk\[hdf5\]"):
        pantk.open_labels(path)
