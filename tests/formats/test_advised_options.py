"""An InputError lists the read options that its message recommends."""

import numpy as np
import pytest
from helpers import make_segment, write_panoptic
from PIL import Image

import pantk


@pytest.mark.parametrize(
    ("file_name", "read_options", "expected"),
    [
        ("a_instanceIds.png", {}, ("encoding",)),
        ("a_instanceTrainIds.png", {}, ("encoding", "category_map")),
        ("a_instanceTrainIds.png", {"encoding": "cityscapes"}, ("encoding", "category_map")),
    ],
)
def test_cityscapes_file_name_error_lists_options(tmp_path, file_name, read_options, expected):
    Image.fromarray(np.full((2, 2), 7, np.uint16)).save(tmp_path / file_name)
    with pytest.raises(pantk.InputError) as raised:
        pantk.open_labels(tmp_path, **read_options)
    assert raised.value.options == expected


def test_coco_png_directory_error_lists_encoding(tmp_path):
    write_panoptic(tmp_path / "truth.json", [[[1, 2]]], [[make_segment(1, 1), make_segment(2, 3)]])
    with pytest.raises(pantk.InputError, match=r"truth\.json instead") as raised:
        pantk.open_labels(tmp_path / "truth")
    assert raised.value.options == ("encoding",)
