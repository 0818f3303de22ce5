"""Realistic pairs of input files, and the expected outcome of evaluating each pair.

An accepted case has the `pq` of its well-formed equivalent, and a rejected case has `pq=None`.
`diagnostic` describes the expected error, or an expected finding of the result. `warns` is True if
that finding also raises a DataWarning.
"""

import copy
import json
import re
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tifffile
from helpers import as_masks, encode_id_colors, make_segment, write_panoptic
from PIL import Image

import pantk
from pantk.core.findings import format_findings


@dataclass(frozen=True)
class Diagnostic:
    """An expected finding or error. A field that is left at its default is not checked."""

    code: str | None = None
    side: str | None = None
    images: list | None = None
    """The image ids of all matching findings, sorted."""
    details: dict = field(default_factory=dict)
    """Expected items of `finding.details`. "ids" is the union over all matching findings."""
    pattern: str = ""
    """A regular expression for the message, which must not depend on a finding's template."""

    def assert_findings(self, findings):
        """Check `code`, `side`, `images` and `details`, and return the matching findings."""
        matches = [
            finding
            for finding in findings
            if self.code in (None, finding.code) and self.side in (None, finding.side)
        ]
        assert matches or (self.code, self.side) == (None, None), (self, findings)
        if self.images is not None:
            image_ids = sorted(image_id for finding in matches for image_id in finding.images)
            assert image_ids == self.images, matches
        for name, expected in self.details.items():
            values = [finding.details[name] for finding in matches]
            if name == "ids":
                values = [sorted(set().union(*values))]
            assert values == [expected], (name, matches)
        return matches

    def assert_matches(self, outcome):
        """Check the findings and the message of a Result, or of an InputError."""
        matches = self.assert_findings(outcome.findings)
        is_error = isinstance(outcome, pantk.InputError)
        message = str(outcome) if is_error else "\n".join(map(str, matches))
        assert re.search(self.pattern, message, re.DOTALL), (self.pattern, message)

    def assert_printed(self, outcome, text):
        """Check that `text` contains the message of each matching finding of `outcome`.

        An InputError prints one message for a problem that several images have.
        """
        matches = self.assert_findings(outcome.findings)
        is_error = isinstance(outcome, pantk.InputError)
        for message in format_findings(matches) if is_error else map(str, matches):
            assert message in text, (message, text)


def to_diagnostic(expected):
    """A string is shorthand for the message pattern of an InputError with no specific code."""
    return Diagnostic(pattern=expected) if isinstance(expected, str) else expected


@dataclass(frozen=True)
class Case:
    name: str
    write_files: Callable[[Path], tuple[Path, Path]]
    """Writes into an empty directory, and returns the truth path and the prediction path."""
    pq: float | None
    diagnostic: Diagnostic | None = None
    cli_arguments: tuple[str, ...] = ()
    is_coco: bool = False
    """Whether both sides are COCO JSON that need no option."""
    warns: bool = False


OPTION_PARSERS = {
    "void": int,
    "divisor": int,
    "threshold": float,
    "dims": lambda text: text.split(","),
}


def parse_arguments(cli_arguments):
    """Convert CLI arguments to keywords for the truth reader, the pred reader and `evaluate`."""
    truth_options, pred_options, evaluate_options = {}, {}, {}
    arguments = iter(cli_arguments)
    for flag in arguments:
        name = flag[2:].removeprefix("gt-").removeprefix("pred-").replace("-", "_")
        value = True if name == "fuse_stuff" else OPTION_PARSERS.get(name, str)(next(arguments))
        if name in ("threshold", "images"):
            evaluate_options[name] = value
        elif flag.startswith("--gt-"):
            truth_options[name] = value
        elif flag.startswith("--pred-") or name in ("category_map", "fuse_stuff", "divisor"):
            pred_options[name] = value
        else:
            truth_options[name] = pred_options[name] = value
    return truth_options, pred_options, evaluate_options


def open_path(path, **options):
    return (pantk.open_coco if path.suffix == ".json" else pantk.open_labels)(path, **options)


def evaluate_datasets(truth_path, pred_path, cli_arguments):
    truth_options, pred_options, evaluate_options = parse_arguments(cli_arguments)
    truth = open_path(truth_path, **truth_options)
    pred = open_path(pred_path, like=truth, **pred_options)
    return pantk.evaluate(truth, pred, **evaluate_options)


CASES: list[Case] = []

# Two images that differ only in their ids. Cars: one TP of IoU 3/4 and one FN. Road: IoU 1.
CATEGORIES = [{"id": 1, "name": "car", "isthing": 1}, {"id": 2, "name": "road", "isthing": 0}]
TRUTH = np.array([[1, 1, 1, 1], [2, 2, 0, 0], [3, 3, 3, 3]])
PRED = np.array([[5, 5, 5, 0], [0, 0, 0, 0], [6, 6, 6, 6]])
TRUTH_SEGMENTS = [make_segment(1, 1), make_segment(2, 1), make_segment(3, 2)]
PRED_SEGMENTS = [make_segment(5, 1), make_segment(6, 2)]
CAR_PQ = 0.75 / 1.5
PQ = (CAR_PQ + 1) / 2
INSTANCE_PQ = 1.75 / 2.5


def _write_pair(directory):
    return (
        write_panoptic(
            directory / "truth.json",
            [TRUTH, TRUTH * 2],
            [TRUTH_SEGMENTS, _scale_ids(TRUTH_SEGMENTS)],
            categories=CATEGORIES,
        ),
        write_panoptic(
            directory / "pred.json",
            [PRED, PRED * 2],
            [PRED_SEGMENTS, _scale_ids(PRED_SEGMENTS)],
            categories=CATEGORIES,
        ),
    )


def _scale_ids(segments):
    return [{**entry, "id": 2 * entry["id"]} for entry in segments]


def _add_case(write_files, name, pq, diagnostic=None, *, cli=(), is_coco=False, warns=False):
    diagnostic = to_diagnostic(diagnostic)
    CASES.append(Case(name, write_files, pq, diagnostic, tuple(cli), is_coco and not cli, warns))


def register_json_case(pq, diagnostic=None, *, masks=False, **options):
    """Register a function that edits both JSON documents. With `masks`, pred is an RLE list."""

    def register(edit):
        def write_files(directory):
            paths = _write_pair(directory)
            truth, pred = (json.loads(path.read_text()) for path in paths)
            if masks:
                pred = copy.deepcopy(as_masks([PRED] * 2, [PRED_SEGMENTS] * 2)["annotations"])
            edit(truth, pred)
            for path, document in zip(paths, (truth, pred), strict=True):
                path.write_text(json.dumps(document))
            return paths

        _add_case(write_files, edit.__name__, pq, diagnostic, is_coco=True, **options)

    return register


def register_file_case(pq, diagnostic=None, **options):
    """Register a function that modifies the well-formed files, and may return other paths."""

    def register(edit):
        def write_files(directory):
            paths = _write_pair(directory)
            return edit(directory) or paths

        _add_case(write_files, edit.__name__, pq, diagnostic, is_coco=True, **options)

    return register


def register_label_case(pq, diagnostic=None, **options):
    """Register a function that writes label files and returns two paths relative to `directory`."""

    def register(write):
        def write_files(directory):
            return tuple(directory / path for path in write(directory))

        _add_case(write_files, write.__name__, pq, diagnostic, **options)

    return register


def get_segments(*documents):
    annotations = [entry for document in documents for entry in document["annotations"]]
    return [segment_info for entry in annotations for segment_info in entry["segments_info"]]


def set_image_ids(document, ids):
    for image, entry, id in zip(document["images"], document["annotations"], ids, strict=True):
        image["id"] = entry["image_id"] = id


def save(path, pixels, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.asarray(pixels).astype(dtype)
    if path.suffix == ".npy":
        np.save(path, pixels)
    elif path.suffix.lower() == ".tif":
        tifffile.imwrite(path, pixels, photometric="minisblack")
    else:
        Image.fromarray(pixels).save(path)


def save_pair(directory, truth=TRUTH, pred=PRED, suffix=".png", dtype=np.uint8):
    save(directory / f"truth{suffix}", truth, dtype)
    save(directory / f"pred{suffix}", pred, dtype)
    return f"truth{suffix}", f"pred{suffix}"


def save_palette(path, indices, colors):
    image = Image.fromarray(np.asarray(indices, np.uint8))
    image.putpalette(np.asarray(colors, np.uint8).tobytes())
    image.save(path)


def write_raw_png(path, rows, *, size=(4, 3), depth=8, interlaced=0, chunk_size=1 << 20):
    """Write unfiltered `rows` as an RGB PNG, without checking them against `size` or `depth`."""
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", *size, depth, 2, 0, 0, interlaced)]
    chunks += [
        b"IDAT" + data[start : start + chunk_size] for start in range(0, len(data), chunk_size)
    ]
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + b"".join(
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in [*chunks, b"IEND"]
        )
    )


# Accepted


@register_json_case(PQ)
def well_formed_files(truth, pred):
    pass


@register_json_case(PQ)
def string_image_ids(truth, pred):
    for document in (truth, pred):
        set_image_ids(document, ["aachen_000001", "aachen_000002"])


@register_json_case(PQ)
def string_and_float_ids(truth, pred):
    set_image_ids(truth, [1.0, 2.0])
    set_image_ids(pred, ["1", "2"])
    for id_type, document in ((float, truth), (str, pred)):
        for segment_info in get_segments(document):
            segment_info.update(
                id=id_type(segment_info["id"]), category_id=id_type(segment_info["category_id"])
            )
    truth["categories"][0]["id"], truth["categories"][1]["id"] = "1", 2.0


@register_json_case(PQ)
def reordered_images(truth, pred):
    pred["annotations"].reverse()
    truth["images"].reverse()


@register_json_case(PQ, Diagnostic("extra_images", "pred", [9], {"count": 1}))
def extra_predicted_image(truth, pred):
    pred["annotations"].append({"image_id": 9, "file_name": "9.png", "segments_info": []})


@register_json_case(PQ)
def no_optional_fields(truth, pred):
    for segment_info in get_segments(truth, pred):
        del segment_info["iscrowd"], segment_info["area"]
    for category in truth["categories"]:
        del category["name"]
    del truth["images"], pred["images"], pred["categories"]


@register_json_case(PQ)
def nulls_booleans_and_unknown_keys(truth, pred):
    for segment_info in get_segments(truth):
        segment_info.update(iscrowd=False, area=None, bbox=None, mood="fine", score=None)
    for segment_info in get_segments(pred):
        segment_info.update(iscrowd=None)
    for category in truth["categories"]:
        category.update(isthing=bool(category["isthing"]), color=None, supercategory=None)
    truth["images"][0].update(height=None, width=None, file_name=None)
    pred.update(images=None, categories=None, info=None)


@register_json_case(PQ)
def missing_isthing(truth, pred):
    for category in truth["categories"]:
        del category["isthing"]


@register_json_case(PQ)
def sparse_category_ids_with_zero_and_duplicate_names(truth, pred):
    for segment_info in get_segments(truth, pred):
        segment_info["category_id"] = {1: 900, 2: 0}[segment_info["category_id"]]
    truth["categories"] = [{"id": id, "name": "same", "isthing": int(id > 0)} for id in (900, 0)]


@register_json_case(PQ)
def things_only(truth, pred):
    truth["categories"][1]["isthing"] = 1


@register_json_case(PQ)
def stuff_only(truth, pred):
    truth["categories"][0]["isthing"] = 0


@register_json_case(
    (0.75 + 1) / 2, Diagnostic("unlisted_category", "truth", [1, 2], {"ids": [44]}), warns=True
)
def unlisted_truth_category(truth, pred):
    for entry in truth["annotations"]:
        entry["segments_info"][1]["category_id"] = 44


@register_json_case(PQ, Diagnostic("stale_area", "truth", [1, 2], {"count": 6}), warns=True)
def stale_areas(truth, pred):
    for segment_info in get_segments(truth):
        segment_info["area"] = 1


@register_json_case(PQ)
def duplicate_segment_id_with_same_category(truth, pred):
    for document in (truth, pred):
        document["annotations"][0]["segments_info"] *= 2


@register_json_case(PQ)
def incorrect_image_size_metadata(truth, pred):
    truth["images"][0].update(height=4, width=3)


@register_file_case((0.75 / 2.5 + 1 / 1.5) / 2)
def images_with_no_segments(directory):
    empty_map = 0 * TRUTH
    write_panoptic(
        directory / "truth.json",
        [TRUTH, TRUTH, empty_map, empty_map],
        [TRUTH_SEGMENTS, TRUTH_SEGMENTS, [], []],
        categories=CATEGORIES,
    )
    write_panoptic(
        directory / "pred.json",
        [PRED, empty_map, PRED, empty_map],
        [PRED_SEGMENTS, [], PRED_SEGMENTS, []],
        categories=CATEGORIES,
    )


@register_file_case(PQ)
def different_png_file_names(directory):
    (directory / "pred/1.png").rename(directory / "pred/first.png")
    (directory / "pred/2.png").rename(directory / "pred/1.png")
    text = (directory / "pred.json").read_text()
    (directory / "pred.json").write_text(
        text.replace("1.png", "first.png").replace("2.png", "1.png")
    )


@register_file_case(PQ)
def bom_crlf_and_special_characters_in_paths(directory):
    paths = _write_pair(directory / "läuft.json [1] 街")
    for path in paths:
        text = json.dumps(json.loads(path.read_text()), indent=1).replace("road", "Straße")
        path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    return paths


@register_file_case(None, r"pred\.json is not valid JSON in UTF-8")
def utf16_json(directory):
    (directory / "pred.json").write_bytes((directory / "pred.json").read_text().encode("utf-16"))


@register_file_case(PQ)
def rgba_png(directory):
    save(directory / "pred/1.png", np.dstack([encode_id_colors(PRED), 255 - PRED]))


@register_file_case(PQ)
def palette_png(directory):
    save_palette(directory / "pred/1.png", 6 - PRED, encode_id_colors(6 - np.arange(7)))


@register_file_case(PQ)
def interlaced_png(directory):
    colors = encode_id_colors(PRED)
    passes = [colors[:1, :1], colors[:1, 2:3], colors[2:, ::2], colors[::2, 1::2], colors[1:2]]
    rows = [row for adam7_pass in passes for row in adam7_pass]
    write_raw_png(directory / "pred/1.png", rows, interlaced=1)


@register_file_case(PQ)
def many_idat_chunks(directory):
    write_raw_png(directory / "pred/1.png", encode_id_colors(PRED), chunk_size=1)


@register_file_case(PQ)
def grayscale_pngs(directory):
    save(directory / "truth/1.png", TRUTH, np.uint8)
    save(directory / "pred/1.png", PRED, np.uint16)


@register_json_case(PQ, masks=True)
def rle_results_list(truth, pred):
    pass


@register_json_case(PQ, masks=True)
def uncompressed_rle(truth, pred):
    pred[0]["segmentation"]["counts"] = [0, 1, 2, 1, 2, 1, 5]


@register_json_case(
    PQ, Diagnostic("empty_shape", "pred", [1], {"count": 2}), masks=True, warns=True
)
def degenerate_polygon_and_empty_segmentation(truth, pred):
    pred[0]["segmentation"] = [[0, 0, 4, 3], [0, 0, 3, 0, 3, 1, 0, 1]]
    pred.append({"image_id": 1, "category_id": 1, "segmentation": []})


@register_label_case((2 / 3 + 1) / 2)
def disconnected_instance(directory):
    return save_pair(directory, [[1, 0, 1, 0, 1, 2]], [[4, 0, 4, 0, 0, 5]])


@register_label_case(INSTANCE_PQ)
def palette_indices_are_instance_labels(directory):
    paths = save_pair(directory)
    save_palette(directory / "pred.png", PRED, np.full((7, 3), 200))
    return paths


@register_label_case(INSTANCE_PQ)
def sparse_64_bit_ids(directory):
    return save_pair(
        directory,
        *(np.where(label_map, 2**63 - 1 - label_map, 0) for label_map in (TRUTH, PRED)),
        ".npy",
        ">u8",
    )


@register_label_case(INSTANCE_PQ)
def integer_valued_floats(directory):
    return save_pair(directory, suffix=".tif", dtype=np.float32)


@register_label_case(1)
def nan_is_void(directory):
    return save_pair(
        directory, [[0, 0, 0, 1, 2, np.nan, np.nan]], [[0, 0, 0, 1, 2, 2, 3]], ".npy", float
    )


@register_label_case(INSTANCE_PQ)
def non_label_files_and_mixed_suffixes(directory):
    for name in ("a", "b"):
        save(directory / f"truth/{name}.TIF", TRUTH)
        save(directory / f"pred/{name}.png", PRED)
    for name in ("._a.png", ".DS_Store", "Thumbs.db", "README.md"):
        (directory / "truth" / name).write_text("no labels here")
    return "truth", "pred"


@register_label_case(INSTANCE_PQ)
def file_names_with_different_affixes(directory):
    for name in ("img01", "img02"):
        save(directory / f"run [1]/{name}_masks.tif", TRUTH)
        save(directory / f"run [1]/{name}_cp_masks.png", PRED)
    return "run [1]/{id}_masks.tif", "run [1]/{id}_cp_masks.png"


def _write_cityscapes(directory):
    for name in ("ulm_000000_000019", "ulm_000001_000019"):
        truth = np.array([0, 26000, 26001, 7])[TRUTH]
        save(directory / f"gtFine/ulm/{name}_gtFine_instanceIds.png", truth, np.uint16)
        pred = np.array([0, 0, 0, 0, 0, 26004, 7])[PRED]
        save(directory / f"pred/{name}_leftImg8bit.png", pred, np.uint16)
    return "gtFine/**/*_instanceIds.png", "pred"


@register_label_case(PQ, cli=["--encoding", "cityscapes"])
def cityscapes_suffixes(directory):
    return _write_cityscapes(directory)


@register_label_case(PQ, cli=["--pred-encoding", "packed", "--divisor", "100", "--pred-void", "0"])
def stems_paired_by_truth_file_names(directory):
    _write_pair(directory)
    truth = json.loads((directory / "truth.json").read_text())
    set_image_ids(truth, [71, 72])
    (directory / "truth.json").write_text(json.dumps(truth))
    for name in "12":
        save(directory / f"labels/{name}.png", np.array([0, 0, 0, 0, 0, 101, 200])[PRED])
    return "truth.json", "labels"


@register_label_case(INSTANCE_PQ)
def single_file_per_side(directory):
    save(directory / "annotated.tif", TRUTH)
    save(directory / "model.npy", PRED)
    return "annotated.tif", "model.npy"


@register_json_case(
    PQ, Diagnostic("images_left_out", "truth", [1], {"count": 1}), cli=["--images", "shared"]
)
def shared_images_only(truth, pred):
    del pred["annotations"][0]


@register_json_case(PQ, cli=["--category-map", "position"])
def class_indices_with_category_map(truth, pred):
    for segment_info in get_segments(pred):
        segment_info["category_id"] -= 1


# Accepted, with a finding that identifies the probable mistake


@register_json_case(
    0, Diagnostic("class_indices", "pred", details={"mapping": ["1 → 2", "2 → 1"]}), warns=True
)
def class_indices_instead_of_ids(truth, pred):
    for segment_info in get_segments(pred):
        segment_info["category_id"] = 3 - segment_info["category_id"]


@register_json_case(PQ, cli=["--category-map", "id"])
def renumbered_category_list(truth, pred):
    pred["categories"][0]["name"], pred["categories"][1]["name"] = "road", "car"


@register_json_case(1, Diagnostic("only_crowds", "truth"))
def all_things_are_crowds(truth, pred):
    for segment_info in get_segments(truth):
        segment_info["iscrowd"] = int(segment_info["category_id"] == 1)


@register_json_case((0.75 + 1) / 2, Diagnostic("unlisted_pixels", "truth", [1, 2]), warns=True)
def unlisted_truth_segment_ids(truth, pred):
    for entry in truth["annotations"]:
        del entry["segments_info"][1]


@register_json_case((0.75 / 2.5 + 1 / 1.5) / 2, Diagnostic("no_masks", "pred", [2]), masks=True)
def single_results_shard(truth, pred):
    del pred[2:]


@register_label_case(
    2 / 3.5,
    Diagnostic("partly_annotated", details={"count": 3, "total": 2}, pattern='unmatched="ignore"'),
)
def partly_annotated_truth(directory):
    return save_pair(directory, [[1, 2, 0, 0, 0]], [[1, 2, 3, 4, 5]])


@register_label_case(1, cli=["--gt-void", "0"])
def partly_annotated_truth_with_void(directory):
    return save_pair(directory, [[1, 2, 0, 0, 0]], [[1, 2, 3, 4, 5]])


def _split_road_segment(directory):
    pred = PRED.copy()
    pred[2, 3] = 7
    write_panoptic(
        directory / "pred.json",
        [pred] * 2,
        [[*PRED_SEGMENTS, make_segment(7, 2)]] * 2,
        categories=CATEGORIES,
    )


@register_file_case((CAR_PQ + 0.75 / 1.5) / 2, Diagnostic("unfused_stuff", "pred", [1, 2]))
def unfused_stuff(directory):
    _split_road_segment(directory)


@register_file_case(PQ, cli=["--fuse-stuff"])
def stuff_with_fuse_stuff_option(directory):
    _split_road_segment(directory)


# Rejected


@register_json_case(None, Diagnostic("absent_id", "pred", [2], {"ids": [77]}))
def predicted_id_absent_from_png(truth, pred):
    pred["annotations"][1]["segments_info"].append(make_segment(77, 1))


@register_json_case(None, Diagnostic("unlisted_id", "pred", [1, 2], {"ids": [5, 10]}))
def unlisted_predicted_segment_ids(truth, pred):
    for entry in pred["annotations"]:
        del entry["segments_info"][0]


@register_json_case(
    None, Diagnostic("unknown_category", "pred", [1, 2], {"ids": [0, 40]}, "category_map=")
)
def unknown_predicted_categories(truth, pred):
    get_segments(pred)[0]["category_id"], get_segments(pred)[3]["category_id"] = 40, 0


@register_json_case(
    None,
    Diagnostic(
        "no_prediction", "pred", [1], {"count": 1, "total": 2, "predicted": [2]}, 'images="shared"'
    ),
)
def missing_predicted_image(truth, pred):
    del pred["annotations"][0]


@register_label_case(
    None,
    Diagnostic(
        "no_prediction", "pred", ["a", "b"], {"count": 2, "predicted": ["a_x", "b_x"]}, r"\{id\}"
    ),
)
def disjoint_file_names(directory):
    for name in "ab":
        save(directory / f"truth/{name}.png", TRUTH)
        save(directory / f"pred/{name}_x.png", PRED)
    return "truth", "pred"


@register_label_case(None, "Only the truth has categories.*encoding")
def categories_only_in_truth(directory):
    _write_pair(directory)
    for name in ("1", "2"):
        save(directory / f"masks/{name}.png", PRED)
    return "truth.json", "masks"


@register_label_case(None, 'needs an encoding.*"cityscapes"')
def cityscapes_without_encoding(directory):
    return _write_cityscapes(directory)


@register_json_case(None, Diagnostic("repeated_image", "pred", [1]))
def duplicate_predicted_image(truth, pred):
    pred["annotations"].append(pred["annotations"][0])


@register_file_case(None, Diagnostic(images=[1], pattern="3 × 4.*4 × 3.*transposed"))
def transposed_prediction(directory):
    save(directory / "pred/1.png", encode_id_colors(PRED.T))


@register_label_case(None, Diagnostic("unequal_sizes", pattern="3 × 4.*1 × 4.*nearest"))
def unequal_broadcastable_shapes(directory):
    return save_pair(directory, TRUTH, PRED[:1], ".npy")


@register_json_case(None, Diagnostic("void_listed", "truth", [1], {"ids": [0]}))
def truth_segment_id_zero(truth, pred):
    truth["annotations"][0]["segments_info"].append(make_segment(0, 1))


@register_json_case(None, Diagnostic("no_images", "truth"))
def no_images(truth, pred):
    truth.update(images=[], annotations=[])


@register_json_case(None, Diagnostic("nothing_to_score", "truth"))
def all_truth_segments_empty(truth, pred):
    for segment_info in get_segments(truth):
        segment_info["id"] += 100


@register_json_case(None, r"annotations\[2\].*do not add up to 3 × 4", masks=True)
def rle_counts_below_image_size(truth, pred):
    pred[2]["segmentation"]["counts"] = "012"


@register_json_case(None, r"annotations\[2\].*do not add up to 3 × 4", masks=True)
def rle_counts_above_image_size(truth, pred):
    pred[2]["segmentation"]["counts"] = [6, 7]


@register_json_case(
    None, r"annotations\[1\] is 4 × 3 but the image is 3 × 4, its transpose", masks=True
)
def transposed_rle_size(truth, pred):
    pred[1]["segmentation"]["size"] = [4, 3]


@register_json_case(None, r"pred\.json .* NaN at byte", masks=True)
def polygon_with_nan(truth, pred):
    pred[3]["segmentation"] = [[0, 0, 3, float("nan"), 3, 1]]


@register_json_case(None, r"polygon of annotations\[3\].*far outside", masks=True)
def polygon_coordinate_out_of_range(truth, pred):
    pred[3]["segmentation"] = [[0, 0, 3, 1e12, 3, 1]]


@register_json_case(None, r"pred\.json is not in COCO's format.*category_id")
def missing_category_id(truth, pred):
    del get_segments(pred)[0]["category_id"]


@register_json_case(None, "neither segments_info nor a segmentation", masks=True)
def boxes_instead_of_masks(truth, pred):
    for segment_info in pred:
        segment_info["bbox"] = [0, 0, 1, 1]
        del segment_info["segmentation"]


@register_file_case(None, r"Cannot read .*nowhere\.json: No such file")
def missing_json(directory):
    return directory / "truth.json", directory / "nowhere.json"


@register_file_case(None, r"pred\.json is not valid JSON")
def malformed_json(directory):
    (directory / "pred.json").write_text((directory / "pred.json").read_text()[:-9])


@register_file_case(None, "PNG directory .*pred does not exist")
def missing_png_directory(directory):
    (directory / "pred").rename(directory / "elsewhere")


@register_file_case(None, Diagnostic("unreadable", "pred", [2], pattern=r"2\.png: No such file"))
def missing_png(directory):
    (directory / "pred/2.png").unlink()


@register_file_case(None, Diagnostic("unreadable", "truth", [1], pattern=r"1\.png .*truncated"))
def truncated_png(directory):
    (directory / "truth/1.png").write_bytes((directory / "truth/1.png").read_bytes()[:-20])


@register_file_case(None, r"1\.png is corrupt.*checksum")
def png_checksum_mismatch(directory):
    data = bytearray((directory / "pred/1.png").read_bytes())
    data[-20] ^= 1
    (directory / "pred/1.png").write_bytes(data)


@register_file_case(None, r"1\.png .*too few rows")
def png_with_too_few_rows(directory):
    write_raw_png(directory / "pred/1.png", encode_id_colors(PRED)[:2])


@register_file_case(None, r"1\.png is a JPEG")
def jpeg_with_png_suffix(directory):
    Image.fromarray(encode_id_colors(PRED)).save(directory / "pred/1.png", "JPEG")


@register_file_case(None, r"1\.png is 16-bit RGB")
def sixteen_bit_rgb(directory):
    write_raw_png(directory / "pred/1.png", encode_id_colors(PRED).astype(">u2"), depth=16)


@register_file_case(None, r"1\.png claims 2000000 × 2000000 pixels, over the limit")
def png_size_over_limit(directory):
    write_raw_png(directory / "pred/1.png", encode_id_colors(PRED), size=(2_000_000, 2_000_000))


@register_json_case(None, r"annotations\[0\] claims .* over the limit", masks=True)
def rle_size_over_limit(truth, pred):
    pred[0]["segmentation"]["size"] = [2**40, 2**40]


def _write_truncated_pair(directory, suffix):
    paths = save_pair(directory, np.ones((40, 40)), np.ones((40, 40)), suffix)
    (directory / paths[1]).write_bytes((directory / paths[1]).read_bytes()[:-500])
    return paths


@register_label_case(None, r"pred\.tif")
def truncated_tiff(directory):
    return _write_truncated_pair(directory, ".tif")


@register_label_case(None, r"pred\.npy")
def truncated_npy(directory):
    return _write_truncated_pair(directory, ".npy")


@register_label_case(None, r"truth\.npy.*objects")
def pickled_npy(directory):
    return save_pair(directory, suffix=".npy", dtype=object)


@register_label_case(None, "No label files at .*nowhere.*PNG.*TIFF")
def missing_label_directory(directory):
    return save_pair(directory)[0], "nowhere"


@register_label_case(None, r"2\.5 is not an integer.*interpolated")
def fractional_labels(directory):
    return save_pair(directory, TRUTH, PRED / 2, ".npy", float)


@register_label_case(None, "too large to be exact in float32.*cast to float")
def float32_labels_beyond_exact_range(directory):
    return save_pair(directory, TRUTH, PRED * 2**24, ".npy", np.float32)


@register_label_case(None, "stack of images or one volume.*dims")
def ambiguous_3d_array(directory):
    return save_pair(directory, [TRUTH] * 2, [PRED] * 2, ".npy")


@register_label_case(2 / 3, cli=["--dims", "image,y,x"])
def image_stack_with_dims(directory):
    return save_pair(directory, [[[1, 2]], [[1, 2]]], [[[1, 0]], [[0, 2]]], ".npy")


@register_json_case(None, "threshold must be .*>= 0 and < 1", cli=["--threshold", "50"])
def threshold_in_percent(truth, pred):
    pass
