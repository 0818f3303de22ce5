import copy
import pickle

import numpy as np
import pytest
from helpers import (
    CATEGORIES,
    assert_same_counts,
    generate_pairs,
    get_counts,
    get_finding_codes,
    write_random_set,
)
from input_cases import Diagnostic
from oracles import compute_reference_counts

import pantk

TRUTH, TRUTH_SEGMENTS, PRED, PRED_SEGMENTS = generate_pairs(8, seed=4)


@pytest.fixture
def coco_paths(tmp_path):
    return write_random_set(tmp_path, 8, seed=4)


def update_with_images(evaluator, indices, **options):
    batch = [
        [column[index] for index in indices]
        for column in (TRUTH, PRED, TRUTH_SEGMENTS, PRED_SEGMENTS)
    ]
    evaluator.update(batch[0], batch[1], truth_segments=batch[2], pred_segments=batch[3], **options)


@pytest.mark.parametrize("rules", [{}, {"threshold": 0.2, "boundary": 0.05}])
def test_concat_of_batches_and_processes_equals_evaluate(coco_paths, rules):
    first = pantk.Evaluator(CATEGORIES, **rules)
    update_with_images(first, [0, 1, 2])
    second = pickle.loads(pickle.dumps(first))
    second.reset()
    update_with_images(first, [3])
    update_with_images(second, [4, 5, 6])
    update_with_images(second, [7])
    empty_evaluator = pantk.Evaluator(CATEGORIES, **rules)
    joined = pantk.concat([first.result(), pickle.loads(pickle.dumps(second)), empty_evaluator])
    assert joined.per_image.sizes["image"] == 8
    assert_same_counts(joined, pantk.evaluate(*coco_paths, **rules))


def test_evaluator_retains_no_pixels():
    evaluator, pixels = pantk.Evaluator(), np.repeat([[1, 2]], 500_000, axis=1)
    evaluator.update(pixels, pixels)
    pixels[:] = 0
    assert len(pickle.dumps(evaluator)) < 10_000
    assert get_counts(evaluator.result()) == {1: (2, 0, 0, 2.0)}


def test_generated_image_ids_do_not_collide():
    evaluator, dataset = pantk.Evaluator(), pantk.from_arrays([[[1, 2]], [[1, 2]]])
    evaluator.update(dataset, dataset)
    evaluator.update(dataset, dataset)
    assert get_counts(evaluator.result()) == {1: (8, 0, 0, 8.0)}
    results = [pantk.evaluate(dataset, dataset) for _ in range(2)]
    assert get_counts(pantk.concat(results)) == {1: (8, 0, 0, 8.0)}


def evaluate_images_without_ids():
    """Evaluate three images without ids. Image n has n + 1 true positives."""
    maps = [[[1, 0, 0]], [[1, 2, 0]], [[1, 2, 3]]]
    return pantk.evaluate(maps, maps)


def save_and_reopen(result, directory):
    result.save(directory / "part.zarr")
    return pantk.open_result(directory / "part.zarr")


@pytest.mark.parametrize(
    "round_trip",
    [
        lambda result, _: result,
        lambda result, _: pickle.loads(pickle.dumps(result)),
        save_and_reopen,
    ],
)
def test_concat_deduplicates_generated_ids_of_one_evaluation(round_trip, tmp_path):
    result = evaluate_images_without_ids()
    joined = pantk.concat(
        [result.sel(image=[0, 1]), round_trip(result.sel(image=[1, 2]), tmp_path)]
    )
    assert get_counts(joined) == {1: (6, 0, 0, 6)}
    assert joined.per_image.image.values.tolist() == [0, 1, 2]
    Diagnostic("counted_once", images=[1], details={"count": 1}).assert_matches(joined)
    assert result.inputs == evaluate_images_without_ids().inputs


def test_nested_concat_preserves_identity_of_generated_ids():
    a, b = evaluate_images_without_ids(), evaluate_images_without_ids()
    mixed = pantk.concat([a.sel(image=0), b.sel(image=1)])
    assert mixed.per_image.image.values.tolist() == [0, 1]
    assert get_counts(pantk.concat([mixed, a.sel(image=1)])) == {1: (5, 0, 0, 5)}
    assert get_counts(pantk.concat([mixed, b.sel(image=1)])) == {1: (3, 0, 0, 3)}
    assert get_counts(pantk.concat([pantk.concat([a, b]), b, a])) == {1: (12, 0, 0, 12)}
    with_ids = pantk.evaluate({0: [[1]]}, {0: [[1]]})
    assert get_counts(pantk.concat([with_ids, a, with_ids, a])) == {1: (7, 0, 0, 7)}


FULL_MASK, ERODED_MASK = [[1, 1, 1, 1, 0, 0]], [[1, 1, 1, 0, 0, 0]]


def build_rank_evaluator(predictions, truth=FULL_MASK):
    evaluator = pantk.Evaluator()
    for image_id, pred in predictions.items():
        evaluator.update(truth, pred, image_ids=[image_id])
    return evaluator


@pytest.mark.parametrize("gather", [lambda evaluator: evaluator, pantk.Evaluator.result])
def test_concat_keeps_first_prediction_of_sampler_padding(gather):
    ranks = [
        build_rank_evaluator({0: FULL_MASK, 2: FULL_MASK}),
        build_rank_evaluator({1: FULL_MASK, 0: ERODED_MASK}),
    ]
    ranks = pickle.loads(pickle.dumps(list(map(gather, ranks))))
    joined = pantk.concat(ranks)
    assert get_counts(joined) == {1: (3, 0, 0, 3)}
    Diagnostic("first_kept", images=[0], details={"count": 1}).assert_matches(joined)
    assert get_counts(pantk.concat(ranks[::-1])) == {1: (3, 0, 0, 2.75)}


@pytest.mark.parametrize("second_pred", [FULL_MASK, ERODED_MASK])
def test_concat_requires_fewer_duplicates_than_ranks(second_pred):
    ranks = [
        build_rank_evaluator({0: FULL_MASK, 1: FULL_MASK}),
        build_rank_evaluator({0: ERODED_MASK, 1: second_pred}),
    ]
    with pytest.raises(pantk.InputError, match="2 processes have 2 repeats"):
        pantk.concat(ranks)
    assert get_counts(pantk.concat([*ranks, build_rank_evaluator({2: FULL_MASK})])) == {
        1: (3, 0, 0, 3)
    }


@pytest.mark.parametrize("truth", [ERODED_MASK, [[0, 0, 1, 1, 1, 1]]], ids=["smaller", "moved"])
def test_concat_rejects_duplicate_id_with_different_truth(truth):
    with pytest.raises(pantk.InputError, match="image id 0 with different truth"):
        pantk.concat(
            [build_rank_evaluator({0: FULL_MASK}), build_rank_evaluator({0: FULL_MASK}, truth)]
        )


def test_concat_keeps_first_prediction_with_constructor_truth():
    ranks = [pantk.Evaluator(pantk.from_arrays({"a": FULL_MASK})) for _ in range(2)]
    ranks[0].update({"a": ERODED_MASK})
    ranks[1].update({"a": FULL_MASK})
    assert get_counts(pantk.concat(ranks)) == {1: (1, 0, 0, 0.75)}


def test_conflicting_predictions_are_rejected_except_across_evaluators():
    models = [pantk.evaluate({0: FULL_MASK}, {0: pred}) for pred in (FULL_MASK, ERODED_MASK)]
    with pytest.raises(pantk.InputError, match=r"different prediction.*pantk\.compare"):
        pantk.concat(models)
    with pytest.raises(pantk.InputError, match=r"different prediction.*reset\(\)"):
        build_rank_evaluator({0: FULL_MASK}).update(FULL_MASK, ERODED_MASK, image_ids=[0])


@pytest.mark.parametrize("prepare", [lambda dataset: dataset, lambda dataset: dataset.compute()])
def test_pickle_excludes_in_memory_truth_pixels(prepare):
    maps = list(np.random.default_rng(0).integers(0, 3, (20, 200, 200)))
    evaluator = pantk.Evaluator(prepare(pantk.from_arrays(maps, image_ids=range(20))))
    evaluator.update(maps[:2], image_ids=[0, 1])
    assert len(pickle.dumps(evaluator)) < maps[0].size
    unpickled = pickle.loads(pickle.dumps(evaluator))
    assert get_counts(unpickled.result()) == {1: (4, 0, 0, 4)}
    Diagnostic("partly_scored", details={"count": 2, "total": 20}).assert_matches(
        unpickled.result()
    )
    with pytest.raises(pantk.InputError, match="pickled without its truth"):
        unpickled.update(maps[2], image_ids=[2])
    for copied in (copy.copy(evaluator), copy.deepcopy(evaluator)):
        copied.update(maps[2], image_ids=[2])
        assert (copied.seen, evaluator.seen) == (3, 2)


def test_unpickled_evaluator_accepts_updates_with_file_backed_truth(coco_paths, tmp_path):
    pantk.to_zarr(coco_paths[0], tmp_path / "truth.zarr")
    for truth in (coco_paths[0], pantk.open_coco(coco_paths[0]), tmp_path / "truth.zarr"):
        evaluator = pickle.loads(pickle.dumps(pantk.Evaluator(truth)))
        evaluator.update(coco_paths[1])
        assert_same_counts(
            evaluator.result(), compute_reference_counts(TRUTH, TRUTH_SEGMENTS, PRED, PRED_SEGMENTS)
        )


def test_duplicate_image_counts_once_and_conflicting_duplicate_raises(coco_paths):
    evaluator, other = pantk.Evaluator(CATEGORIES), pantk.Evaluator(CATEGORIES)
    update_with_images(evaluator, [0, 1, 2, 3], image_ids=np.array([1, 2, 3, 4]))
    update_with_images(evaluator, [1], image_ids=["2"])
    update_with_images(other, [4, 5, 6, 7, 4, 0], image_ids=[5, 6, 7, 8, 5, 1])
    with pytest.raises(ValueError, match=r"Duplicate image id 2.*reset\(\)"):
        update_with_images(evaluator, [5, 6], image_ids=[9, 2])
    assert evaluator.seen == 4
    joined = pantk.concat([evaluator, other])
    assert_same_counts(joined, pantk.evaluate(*coco_paths))
    Diagnostic("counted_once", details={"count": 3}).assert_matches(joined)


def test_constructor_truth_is_paired_by_image_ids(coco_paths):
    truth, pred = map(pantk.open_coco, coco_paths)
    evaluator = pantk.Evaluator(truth)
    outputs = [(PRED[index], PRED_SEGMENTS[index]) for index in (4, 2)]
    evaluator.update(pred=outputs, image_ids=[5, 3])
    assert "2 of 8 images" in repr(evaluator)
    Diagnostic("partly_scored", details={"count": 2, "total": 8}).assert_matches(evaluator.result())
    for pattern, ids in (("no image with id 77", [5, 77]), ("image_ids", None)):
        with pytest.raises(ValueError, match=pattern):
            evaluator.update(pred=outputs, image_ids=ids)
    other_evaluator = pantk.Evaluator(coco_paths[0])
    other_evaluator.update(pred=pred.drop_sel(image=[3, 5]))
    joined = pantk.concat([evaluator.result(), other_evaluator.result()])
    assert "partly_scored" not in get_finding_codes(joined)
    assert_same_counts(joined, pantk.evaluate(truth, pred))


def test_categories_accumulate_across_batches_without_category_list():
    evaluator = pantk.Evaluator(encoding="semantic", dims=("image", "y", "x"))
    evaluator.update(np.array([[[1, 1, 1]]]), np.array([[[1, 1, 2]]]))
    evaluator.update(np.array([[[255, 255, 255]]]), np.array([[[1, 1, 1]]]))
    evaluator.update(np.array([[[5, 5, 5]]] * 2), np.array([[[5, 5, 5]]] * 2))
    assert_same_counts(evaluator.result(), {1: (1, 0, 0, 2 / 3), 2: (0, 1, 0, 0), 5: (2, 0, 0, 2)})


def test_incompatible_concat_and_empty_result_raise(coco_paths):
    result = pantk.evaluate(*coco_paths)
    with pytest.raises(ValueError, match="different rules"):
        pantk.concat([result, result.rescore(threshold=0.7)])
    with pytest.raises(ValueError, match="differ"):
        pantk.concat([result, pantk.evaluate([[1]], [[1]])])
    with pytest.raises(ValueError, match="no images yet"):
        pantk.Evaluator().result()


def make_hugging_face_output(pixels, label):
    return {"segmentation": np.array(pixels), "segments_info": [{"id": 1, "label_id": label}]}


def test_encoding_applies_only_to_side_without_segment_table(tmp_path):
    classes, outputs = (
        np.array([[[7, 7, 7, 7, 99]]]),
        [make_hugging_face_output([[1, 1, 1, 0, 1]], 7)],
    )
    evaluator = pantk.Evaluator(CATEGORIES, encoding="semantic", void=99)
    evaluator.update(classes, outputs, image_ids=["a last batch of one"])
    evaluator.update([], [])
    assert get_counts(evaluator.result()) == {7: (1, 0, 0, 0.75)}

    truth = pantk.from_arrays(outputs, categories=CATEGORIES, image_ids=["a"])
    pantk.to_zarr(truth, tmp_path / "a.zarr")
    pantk.to_coco(truth, tmp_path / "a.json")
    for truth_source in (truth, tmp_path / "a.zarr", tmp_path / "a.json"):
        evaluator = pantk.Evaluator(truth_source, encoding="semantic", void=99)
        evaluator.update({"a": classes[0]})
        assert get_counts(evaluator.result()) == {7: (1, 0, 0, 0.75)}


def test_encoding_applies_to_dicts_without_segment_table():
    evaluator = pantk.Evaluator(encoding="semantic")
    evaluator.update({"a": [[1, 2]]}, {"a": [[2, 1]]})
    assert evaluator.result().pq == 0
    evaluator, packed = pantk.Evaluator(divisor=256), np.array([[257, 513]])
    evaluator.update([packed], [{"panoptic_seg": (packed, None)}])
    assert get_counts(evaluator.result()) == {1: (1, 0, 0, 1), 2: (1, 0, 0, 1)}


def test_image_ids_are_applied_or_rejected(tmp_path):
    np.save(tmp_path / "seg.npy", [[1, 2]])
    evaluator, with_ids = pantk.Evaluator(), pantk.from_arrays({"a": [[1]], "b": [[1]]})
    for image_id in "xy":
        evaluator.update(tmp_path / "seg.npy", tmp_path / "seg.npy", image_ids=[image_id])
    assert evaluator.seen == 2
    with pytest.raises(ValueError, match="image ids a, b"):
        evaluator.update(with_ids, with_ids, image_ids=["c", "d"])
    with pytest.raises(ValueError, match="image_ids"):
        pantk.Evaluator(pantk.from_arrays([[[1, 0]], [[0, 1]]])).update(pantk.from_arrays([[0, 1]]))


def test_update_accepts_coco_results_with_constructor_truth():
    square = np.pad(np.ones((4, 4), int), (0, 2))
    evaluator = pantk.Evaluator(pantk.from_arrays({"a": square, "b": square, "c": square}))
    polygon = {"image_id": "a", "category_id": 1, "segmentation": [[0, 0, 4, 0, 4, 4, 0, 4]]}
    evaluator.update([polygon])
    evaluator.update([], image_ids=["b", "b"])
    assert get_counts(evaluator.result()) == {1: (1, 0, 1, 1)}
