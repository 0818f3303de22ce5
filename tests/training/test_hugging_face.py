"""Outputs of transformers' image processors, for label maps and synthetic logits."""

from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import numpy as np
from batches import generate_scenes
from helpers import CATEGORIES, assert_same_counts, get_counts
from oracles import compute_reference_counts

import pantk
from pantk.torch import PanopticQuality

IDS = [category["id"] for category in CATEGORIES]
CAR, ROAD, SKY = map(IDS.index, (3, 7, 12))
IMAGE_SIZE = 384  # the size to which Mask2Former first scales its logits


def create_processor(model="Mask2Former", **options):
    return getattr(transformers, f"{model}ImageProcessorPil")(do_resize=False, **options)


def make_model_output(masks, classes):
    """Build a model output with saturated logits for `masks`, plus one no-object query."""
    masks = torch.as_tensor(np.array([*masks, np.zeros_like(masks[0])]))[None] * 40.0 - 20
    classes = torch.eye(len(IDS) + 1)[[*classes, len(IDS)]][None] * 20
    return SimpleNamespace(
        class_queries_logits=classes, masks_queries_logits=masks, logits=classes, pred_masks=masks
    )


def post_process_masks(masks, classes, model="Mask2Former", **options):
    post_process = create_processor(model).post_process_panoptic_segmentation
    return post_process(make_model_output(masks, classes), target_sizes=[masks[0].shape], **options)


def encode_batch(maps, segment_lists, ignore_index=255):
    """Encode maps of segment ids as a processor batch, with classes as indices into `IDS`."""
    instance_maps, classes = [], []
    for pixels, segments in zip(maps, segment_lists, strict=True):
        instance_maps.append(np.full(pixels.shape, ignore_index, np.uint8))
        classes.append({})
        for instance_id, segment in enumerate(segments, 2):
            instance_maps[-1][pixels == segment["id"]] = instance_id
            classes[-1][instance_id] = IDS.index(segment["category_id"])
    photos = [np.zeros((*pixels.shape, 3), np.uint8) for pixels in maps]
    encode = create_processor(ignore_index=ignore_index)
    return encode(photos, instance_maps, classes, return_tensors="pt")


@pytest.mark.parametrize("model", ["Mask2Former", "MaskFormer", "Detr"])
def test_processor_inputs_and_outputs_match_reference_counts(model):
    truths, truth_segments, preds, pred_segments = data = generate_scenes(
        3, 0, (IMAGE_SIZE, IMAGE_SIZE)
    )
    evaluator = pantk.Evaluator(CATEGORIES, category_map="position")
    metric = PanopticQuality(categories=CATEGORIES, category_map="position")
    for n, (pixels, segments) in enumerate(zip(preds, pred_segments, strict=True)):
        masks = [pixels == segment["id"] for segment in segments]
        output = post_process_masks(
            masks, [IDS.index(segment["category_id"]) for segment in segments], model
        )
        batch = encode_batch([truths[n]], [truth_segments[n]])
        evaluator.update(batch, output, image_ids=[n])
        metric.update(output, batch)
    for accumulator in (evaluator, metric):
        assert_same_counts(accumulator.result(), compute_reference_counts(*data))


@pytest.mark.parametrize("ignore_index", [255, 0, 1])
@pytest.mark.parametrize(
    "categories", [CATEGORIES, [category | {"isthing": 1} for category in CATEGORIES]]
)
def test_batch_padding_is_void(ignore_index, categories):
    maps = [np.repeat([[1, 1, 1, 2, 2, 2]], 5, axis=0), np.ones((8, 9), int)]
    segment_lists = [
        [{"id": 1, "category_id": 3}, {"id": 2, "category_id": 4}],
        [{"id": 1, "category_id": 3}],
    ]
    batch = encode_batch(maps, segment_lists, ignore_index)
    padded_preds = [np.pad(maps[0], ((0, 3), (0, 3)), "edge"), maps[1]]
    batch_variants = [batch, [{key: batch[key][n] for key in batch} for n in range(2)]]
    batch_variants.append(
        {**batch, "mask_labels": [masks.bfloat16() for masks in batch["mask_labels"]]}
    )
    if ignore_index == 255:
        batch_variants.append({key: batch[key] for key in ("mask_labels", "class_labels")})
    for variant in batch_variants:
        truth = pantk.from_arrays(variant, categories=categories, category_map="position")
        result = pantk.evaluate(truth, pantk.from_arrays(padded_preds, segments=segment_lists))
        assert get_counts(result) == {3: (2, 0, 0, 2), 4: (1, 0, 0, 1)}


def make_stripe_masks(count):
    return [
        np.broadcast_to(np.arange(IMAGE_SIZE) * count // IMAGE_SIZE == n, (IMAGE_SIZE, IMAGE_SIZE))
        for n in range(count)
    ]


def evaluate_stripes(classes, model="Mask2Former", **options):
    """Evaluate a model output whose masks equal the truth's stripes."""
    masks = make_stripe_masks(len(classes))
    evaluator = pantk.Evaluator(CATEGORIES, category_map="position")
    truth = {
        "mask_labels": [torch.tensor(np.array(masks))],
        "class_labels": [torch.tensor(classes)],
    }
    evaluator.update(truth, post_process_masks(masks, classes, model, **options))
    return evaluator.result()


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ([SKY, CAR, SKY, CAR], {3: (2, 0, 0, 2), 12: (1, 0, 0, 1)}),
        ([SKY, ROAD, SKY, CAR], {3: (1, 0, 0, 1), 7: (1, 0, 0, 1), 12: (1, 0, 0, 1)}),
        ([SKY, CAR, SKY, ROAD], {3: (1, 0, 0, 1), 7: (1, 0, 0, 1), 12: (1, 0, 0, 1)}),
    ],
)
def test_duplicate_ids_from_label_ids_to_fuse_raise(classes, expected):
    fuse_options = {"label_ids_to_fuse": {SKY, ROAD}}
    (output,) = post_process_masks(make_stripe_masks(4), classes, **fuse_options)
    assert [segment["id"] for segment in output["segments_info"]] == [1, 2, 1, 2]
    with pytest.raises(pantk.InputError, match=r"id 2 .* Omit label_ids_to_fuse"):
        evaluate_stripes(classes, **fuse_options)
    with pytest.raises(pantk.InputError, match="Omit label_ids_to_fuse"):
        pantk.from_arrays(output["segmentation"], segments=output["segments_info"])
    assert get_counts(evaluate_stripes(classes)) == expected


def test_label_ids_to_fuse_without_id_conflict_is_accepted():
    result = evaluate_stripes([CAR, CAR, SKY, SKY], label_ids_to_fuse={SKY, ROAD})
    assert get_counts(result) == {3: (2, 0, 0, 2), 12: (1, 0, 0, 1)}


def test_eomt_zero_based_segment_ids_are_accepted():
    result = evaluate_stripes(
        [SKY, CAR, SKY, CAR],
        "Eomt",
        stuff_classes=[SKY],
        size={"shortest_edge": IMAGE_SIZE, "longest_edge": IMAGE_SIZE},
    )
    assert get_counts(result) == {3: (2, 0, 0, 2), 12: (1, 0, 0, 1)}


def test_empty_model_output_gives_only_false_negatives():
    evaluator = pantk.Evaluator(CATEGORIES, category_map="position")
    truth = {"mask_labels": np.array(make_stripe_masks(2)), "class_labels": [CAR, SKY]}
    evaluator.update(truth, post_process_masks(make_stripe_masks(2), [len(IDS)] * 2))
    assert get_counts(evaluator.result()) == {3: (0, 0, 1, 0), 12: (0, 0, 1, 0)}
