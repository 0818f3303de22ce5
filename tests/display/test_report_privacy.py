"""A report contains pixels and scores, and no metadata or directory names of its inputs."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import pantk

TRUTH, PRED = np.tril(np.ones((16, 16), np.uint8)), np.eye(16, dtype=np.uint8)
PATIENT = "Confidential Patient"


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_photo_metadata_is_not_embedded(tmp_path, suffix, mode):
    chunks, exif = PngImagePlugin.PngInfo(), Image.Exif()
    chunks.add_text("comment", PATIENT)
    exif[270] = PATIENT
    path = tmp_path / f"0{suffix}"
    Image.new(mode, (16, 16)).save(path, comment=PATIENT, pnginfo=chunks, exif=exif)
    assert PATIENT.encode() in path.read_bytes()
    pantk.evaluate([TRUTH], [PRED]).to_html(tmp_path / "report.html", photos=tmp_path)
    (encoded,) = re.findall(r"jpeg;base64,([\w+/=]+)", (tmp_path / "report.html").read_text())
    jpeg = base64.b64decode(encoded)
    assert PATIENT.encode() not in jpeg
    assert Image.open(io.BytesIO(jpeg)).size == (16, 16)


@pytest.mark.filterwarnings("ignore::pantk.errors.DataWarning")
@pytest.mark.parametrize("image_count", [1, 2])
@pytest.mark.parametrize("pattern", ["{id}_gt.png", "*_gt.png", ""])
def test_report_contains_no_directory_names(tmp_path, pattern, image_count):
    (directory := tmp_path / "ward7").mkdir()
    for index in range(image_count):
        Image.fromarray(TRUTH).save(directory / f"{index}_gt.png")
    result = pantk.evaluate(directory / pattern, [PRED] * image_count)
    for source in (result, pantk.compare({"a": result, "b": result})):
        source.to_html(tmp_path / "report.html", overwrite=True)
        text = (tmp_path / "report.html").read_text()
        assert "ward7" not in text
        assert tmp_path.name not in text
