import os

import numpy as np
from pycocotools import mask as coco_mask

from pantk.errors import InputError
from pantk.formats.coco.reader import read as read_coco
from pantk.formats.options import ReadOptions

MUTATION_COUNT = int(os.environ.get("PANTK_FUZZ", 1500))


def test_mutated_rle_matches_pycocotools_or_raises_input_error():
    rng = np.random.default_rng(0)
    decoded_count = rejected_count = 0
    for _ in range(MUTATION_COUNT):
        shape = rng.integers(1, 40, 2).tolist()
        mask = rng.random(shape) < rng.choice([0.01, 0.5, 0.99])
        characters = list(coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode())
        index, other_index = rng.integers(len(characters), size=2)
        action = rng.integers(5)
        if action == 0:
            characters[index] = chr(rng.choice([*range(40, 120), 0, 200, 0x2603]))
        elif action == 1:
            characters[index], characters[other_index] = characters[other_index], characters[index]
        elif action == 2:
            characters[index:index] = rng.choice(["00", "oooooooooooooo0", "P", "O"])
        elif action == 3 and index:
            del characters[index:]
        rle = {"size": shape, "counts": "".join(characters)}
        results = [{"image_id": 1, "category_id": 1, "segmentation": rle}]
        try:
            pixels = read_coco(results, ReadOptions()).source.read(0)
        except InputError as error:
            assert "annotations[0]" in str(error)
            rejected_count += 1
        else:
            np.testing.assert_array_equal(pixels, coco_mask.decode(rle))
            decoded_count += 1
    assert min(decoded_count, rejected_count) > MUTATION_COUNT // 10
