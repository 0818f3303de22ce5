"""Padded truth, and the other output formats of transformers' image processors."""

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import numpy as np
from helpers import assert_same_counts, expect_finding, expect_input_error, make_segment
from test_hugging_face import IMAGE_SIZE, create_processor, make_model_output

import pantk
from pantk.torch import PanopticQuality

CATEGORIES = [{"id": 0, "name": "road", "isthing": 0}, {"id": 1, "name": "car", "isthing": 1}]


def encode_padded_batch():
    """A 16 × 32 image whose left half is road and right half a car, padded to 32 × 32."""
    ids = np.zeros((16, 32), np.uint8)
    ids[:, 16:] = 1
    photo = np.random.default_rng(0).integers(1, 255, (16, 32, 3), np.uint8)
    processor = transformers.EomtImageProcessorPil(
        size={"shortest_edge": 32, "longest_edge": 32}, do_pad=True
    )
    return processor(
        [photo],
        segmentation_maps=[ids],
        instance_id_to_semantic_id={0: 0, 1: 1},
        return_tensors="pt",
    )


def test_eomt_padding_is_void_or_refused():
    batch = encode_padded_batch()
    assert "pixel_mask" not in batch and batch["mask_labels"][0].shape == (2, 32, 32)
    pixels = np.ones((32, 32), int)
    pixels[:, 16:] = 2
    segments = [make_segment(1, 0), make_segment(2, 1)]

    def score(truth):
        evaluator = pantk.Evaluator(CATEGORIES)
        evaluator.update(truth, pixels, pred_segments=segments)
        return evaluator.result()

    assert_same_counts(score(batch), {0: (1, 0, 0, 1), 1: (1, 0, 0, 1)})
    masks_only = {key: batch[key] for key in ("mask_labels", "class_labels")}
    with expect_input_error("pixel_mask"):
        score(masks_only)
    pixel_mask = (torch.arange(32) < 16)[None, :, None].expand(1, 32, 32)
    assert score(masks_only | {"pixel_mask": pixel_mask}).pq == 1


def test_prediction_in_possible_padding_of_things_is_refused():
    truth = {
        "mask_labels": [torch.tensor([[[1.0, 1], [0, 0]]])],
        "class_labels": [torch.tensor([1])],
    }

    def score(**options):
        evaluator = pantk.Evaluator(CATEGORIES[1:], **options)
        evaluator.update(
            truth, [[1, 1], [2, 2]], pred_segments=[make_segment(1, 1), make_segment(2, 1)]
        )
        return evaluator.result().pq

    with expect_finding("mask_padding"):
        score()
    assert score(background=0) == pytest.approx(2 / 3)


@pytest.mark.parametrize("option", ["return_binary_maps", "return_coco_annotation"])
def test_binary_maps_and_rle_equal_the_default_output(option):
    pixels = np.zeros((IMAGE_SIZE, IMAGE_SIZE), int)
    pixels[10:100, 20:90], pixels[200:300, 100:350] = 1, 2
    categories = [{"id": n, "name": str(n), "isthing": 1} for n in range(2)]
    truth = pantk.from_arrays(
        pixels, segments=[make_segment(1, 0), make_segment(2, 1)], categories=categories
    )
    output = make_model_output([pixels == 1, pixels == 2], [0, 1])
    pred = create_processor().post_process_instance_segmentation(
        output, target_sizes=[pixels.shape], **{option: True}
    )
    assert_same_counts(pantk.evaluate(truth, pred), {0: (1, 0, 0, 1), 1: (1, 0, 0, 1)})


def test_unknown_name_in_id2label_raises_only_if_predicted():
    truth = pantk.from_arrays([[1, 1]], segments=[make_segment(1, 1)], categories=CATEGORIES)

    def score(label_id):
        output = [
            {
                "segmentation": torch.ones((1, 2), dtype=int),
                "segments_info": [{"id": 1, "label_id": label_id}],
            }
        ]
        return pantk.evaluate(truth, output, category_map={0: "N/A", 1: "road", 2: "car"})

    assert score(2).pq == 1
    with pytest.raises(pantk.InputError):
        score(0)


def test_metric_takes_unmatched():
    metric = PanopticQuality(unmatched="ignore")
    metric.update(torch.tensor([[[1, 1, 2, 3]]]), torch.tensor([[[1, 1, 0, 0]]]))
    assert metric.compute() == 1


def test_class_zero_on_whole_last_row_may_be_padding_whatever_lies_above():
    is_car = torch.zeros((4, 4))
    is_car[0, 3] = 1
    truth = {"mask_labels": [torch.stack([1 - is_car, is_car])], "class_labels": [torch.arange(2)]}
    with expect_input_error("pixel_mask"):
        pantk.from_arrays(truth, categories=CATEGORIES)
    unpadded = pantk.from_arrays(
        truth | {"pixel_mask": torch.ones((1, 4, 4))}, categories=CATEGORIES
    )
    assert pantk.evaluate(unpadded, unpadded).per_class.tp.values.tolist() == [1, 1]
