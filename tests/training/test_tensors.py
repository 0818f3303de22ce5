"""Torch tensors are accepted in place of arrays, ids and scalars."""

import pytest

torch = pytest.importorskip("torch")

from helpers import CATEGORIES, encode_id_colors, get_counts, make_segment

import pantk

TRUTH, PRED = torch.tensor([[1, 1, 1, 0], [2, 2, 0, 0]]), torch.tensor([[1, 1, 0, 0], [2, 2, 0, 3]])
EXPECTED_COUNTS = {1: (2, 1, 0, pytest.approx(5 / 3))}
CONVERSIONS = {
    "plain": lambda tensor: tensor,
    "uint8": lambda tensor: tensor.to(torch.uint8),
    "half": lambda tensor: tensor.half(),
    "requires_grad": lambda tensor: tensor.float().requires_grad_() * 1,
    "column-major": lambda tensor: tensor.T.contiguous().T,
    "a list": lambda tensor: [tensor],
    "a leading axis": lambda tensor: tensor[None],
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_counts_are_independent_of_tensor_dtype_and_layout(name):
    assert (
        get_counts(pantk.evaluate(CONVERSIONS[name](TRUTH), pantk.from_arrays(PRED)))
        == EXPECTED_COUNTS
    )
    pred = pantk.from_arrays(CONVERSIONS[name](PRED)).compute()
    assert get_counts(pantk.evaluate(TRUTH, pred)) == EXPECTED_COUNTS


def test_bfloat16_raises_input_error():
    with pytest.raises(pantk.InputError, match=r"bfloat16.*integer dtype"):
        pantk.evaluate(TRUTH, PRED.bfloat16())


@pytest.mark.parametrize("ids", [torch.tensor([7, 8]), list(torch.tensor([7, 8]))])
def test_tensor_image_ids_pair_with_int_and_str_keys(ids):
    truth = pantk.from_arrays([TRUTH, 0 * TRUTH], image_ids=ids)
    assert get_counts(pantk.evaluate(truth, {"8": 0 * PRED, 7: PRED})) == EXPECTED_COUNTS


SCENE, SEGMENTS = torch.tensor([[300, 300, 2, 0]] * 2), [make_segment(300, 3), make_segment(2, 7)]
COLORS = torch.from_numpy(encode_id_colors(SCENE.numpy()))
ENCODINGS = {
    "a table of tensors": (
        SCENE,
        {"segments": [{k: torch.tensor(v) for k, v in entry.items()} for entry in SEGMENTS]},
    ),
    "colors": (COLORS, {"segments": SEGMENTS}),
    "a batch of colors, channels first": (COLORS.permute(2, 0, 1)[None], {"segments": [SEGMENTS]}),
    "channels": (
        torch.tensor([[[[3, 0], [3, 0], [7, 0], [255, 0]]] * 2]),
        {"encoding": "channels"},
    ),
    "detectron2": ([{"panoptic_seg": (SCENE, SEGMENTS)}], {}),
    "detectron2, no table": ((torch.tensor([[3000, 3000, 7000, -1]] * 2), None), {}),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_tensor_encodings_match_numpy_input(name):
    truth = pantk.from_arrays(SCENE.numpy(), segments=SEGMENTS, categories=CATEGORIES)
    encoded = pantk.from_arrays(ENCODINGS[name][0], like=truth, **ENCODINGS[name][1])
    for datasets in ((truth, encoded), (encoded, truth)):
        assert get_counts(pantk.evaluate(*datasets)) == {3: (1, 0, 0, 1), 7: (1, 0, 0, 1)}
