"""The commands and their options."""

import json
from argparse import SUPPRESS, Action, ArgumentParser, _ActionsContainer
from typing import Any

from pantk import __version__

_INPUT = "COCO JSON, a zarr store, or label files (a file, directory, glob or '{id}' pattern)"


class _StoreOnce(Action):
    """Store a value. argparse would silently keep the last of several."""

    def __call__(
        self, parser: ArgumentParser, namespace: Any, values: Any, flag: Any = None
    ) -> None:
        seen_flags = vars(namespace).setdefault("seen_flags", set())
        if self.dest in seen_flags:
            parser.error(f"{flag} was given more than once, but takes one value")
        seen_flags.add(self.dest)
        setattr(namespace, self.dest, values)


def _parse_names(text: str) -> tuple[str, ...]:
    return tuple(text.split(","))


def _parse_integers(text: str) -> tuple[int, ...]:
    return tuple(
        -1 if part == "nan" else int(part)
        for part in text.lower().strip("[]").split(",")
        if part.strip()
    )


def _parse_lengths(text: str) -> float | tuple[float, ...] | dict[str, float]:
    if "=" in text:
        return {dim: float(size) for dim, size in (part.split("=") for part in text.split(","))}
    return tuple(map(float, text.split(","))) if "," in text else float(text)


def _parse_boolean(text: str) -> bool:
    return ["false", "true"].index(text.lower()) == 1


READ_FLAGS: dict[str, dict[str, Any]] = {
    "folder": {
        "metavar": "DIR",
        "help": "the PNG directory (default: the JSON's path without .json)",
    },
    "encoding": {
        "metavar": "NAME",
        "help": "instances, semantic, packed, packed_things, mmdet, channels, or a dataset's name",
    },
    "semantic": {"metavar": "PATH", "help": "the class maps that go with instance maps"},
    "divisor": {"type": int, "metavar": "N", "help": "labels are class x N + instance"},
    "void": {
        "type": _parse_integers,
        "metavar": "N,...",
        "help": "the values that mean 'not annotated'; [] for none",
    },
    "background": {
        "type": _parse_integers,
        "metavar": "N,...",
        "help": "the values that mean 'no object'",
    },
    "crowd-instance": {"type": int, "metavar": "N", "help": "the instance number of crowds"},
    "crowds": {
        "type": _parse_boolean,
        "metavar": "true|false",
        "help": "false scores crowds as objects",
    },
    "components": {
        "type": _parse_boolean,
        "nargs": "?",
        "const": True,
        "metavar": "true|false",
        "help": "score each connected component as an object",
    },
    "connectivity": {
        "type": int,
        "metavar": "N",
        "help": "1 if only faces touch (default: corners)",
    },
    "spacing": {
        "type": _parse_lengths,
        "metavar": "N,...",
        "help": "a pixel's size: by axis, as z=3,y=0.5,x=0.5, or in the file's order",
    },
    "fuse-stuff": {
        "action": "store_true",
        "default": None,
        "help": "fuse a stuff class's segments",
    },
    "alpha": {"metavar": "ignore", "help": "ignore the alpha channel of PNGs"},
    "category-map": {
        "metavar": "MAP",
        "help": "classes to categories: position, name, id, cityscapes_train, mapped, raw or JSON",
    },
    "overlap": {"metavar": "ORDER", "help": "which mask wins: score, larger, smaller, first, last"},
    "dims": {
        "type": _parse_names,
        "metavar": "z,y,x",
        "help": "the names of an unlabeled array's axes",
    },
    "channel": {"type": int, "metavar": "N", "help": "the channel that holds the labels"},
    "key": {"metavar": "NAME", "help": "the array to read, in a file that holds several"},
    "semantic-key": {"metavar": "NAME", "help": "the array with the classes, in such a file"},
    "level": {"type": int, "metavar": "N", "help": "the OME-Zarr pyramid level"},
}
"""The options for reading one input. `eval` has them for each side."""
SHARED_FLAGS = (
    "encoding",
    "divisor",
    "void",
    "background",
    "crowd-instance",
    "crowds",
    "components",
    "connectivity",
    "spacing",
    "alpha",
    "overlap",
    "dims",
    "channel",
    "key",
    "semantic-key",
    "level",
)


HIDDEN_FLAGS: dict[str, Any] = {"help": SUPPRESS}
PRED_FLAGS = ("category-map", "fuse-stuff")
PAIRING_FLAGS = {
    "pair-by": "which images belong together: id, file_name, frame or order",
    "align": "which pixels belong together: coordinate or position",
}


def _add_shared_read_arguments(group: _ActionsContainer) -> None:
    group.add_argument("--categories", metavar="FILE", help="JSON categories, or a dataset's name")


def _add_input_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", help=_INPUT)
    group = parser.add_argument_group("reading", "--gt-X sets option X for the truth in --like.")
    group.add_argument("--like", metavar="TRUTH", help="the truth, for categories, ids and sizes")
    for name, settings in READ_FLAGS.items():
        group.add_argument(f"--{name}", **settings)
        group.add_argument(f"--gt-{name}", **(settings | HIDDEN_FLAGS))
    _add_shared_read_arguments(group)


def _add_pairing_arguments(group: _ActionsContainer) -> None:
    for name, summary in PAIRING_FLAGS.items():
        group.add_argument(f"--{name}", metavar="HOW", help=summary)


def _add_execution_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="threads (default: one per core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this dask cluster")
    parser.add_argument(
        "--storage-options", type=json.loads, metavar="JSON", help="for stores at URLs"
    )


def _add_output_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=["png", "rle"], default="png", help="for .json output")
    parser.add_argument("--overwrite", action="store_true", help="replace pantk's earlier output")


def _add_eval_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--gt", required=True, help=f"the truth: {_INPUT}")
    parser.add_argument("--pred", required=True, help="the prediction, in any of those forms")
    rules = parser.add_argument_group("scoring")
    rules.add_argument("--threshold", type=float, default=0.5, metavar="IOU", help="default: 0.5")
    rules.add_argument(
        "--protocol",
        help="default, panopticapi, stardist, pannuke, vipseg, semantickitti or nuscenes",
    )
    rules.add_argument("--metric", default="pq", help="pq or pq_dagger")
    rules.add_argument("--boundary", type=float, metavar="RATIO", help="Boundary PQ; 0.02 for COCO")
    rules.add_argument("--average", default="dataset", help="dataset, or image for their mean")
    rules.add_argument("--min-points", type=int, metavar="N", help="ignore smaller FPs and FNs")
    rules.add_argument(
        "--min-score", type=float, metavar="SCORE", help="drop predictions that score lower"
    )
    rules.add_argument("--images", default="all", help="all, or shared to skip unpredicted ones")
    rules.add_argument(
        "--measure", type=_parse_names, metavar="NAMES", help="boxes, distances, or both"
    )
    rules.add_argument("--tolerance", type=float, metavar="LENGTH", help="for the NSD")
    rules.add_argument(
        "--unmatched", metavar="HOW", help="count, or ignore predictions that touch no object"
    )
    rules.add_argument("--min-area", type=int, metavar="PIXELS", help="leave out smaller objects")
    rules.add_argument("--exclude-border", action="store_true", help="leave out those on the edge")
    _add_pairing_arguments(rules)
    output = parser.add_argument_group("output")
    output.add_argument(
        "--scores", type=_parse_names, metavar="KEYS", help="print these first, such as miou,hd95"
    )
    output.add_argument("--per-class", action="store_true", help="print each class's scores too")
    output.add_argument("--stq", action="store_true", help="print STQ for each sequence")
    output.add_argument(
        "--vpq",
        nargs="?",
        type=_parse_integers,
        const=(),
        metavar="K,...",
        help="print VPQ for windows of K frames",
    )
    output.add_argument("--lstq", action="store_true", help="print LSTQ for each sequence")
    output.add_argument("--agreement", action="store_true", help="print AJI, Dice, VOI and Rand")
    output.add_argument("--events", action="store_true", help="list every merge and split")
    output.add_argument("--json", action="store_true", help="print JSON, and nothing else")
    output.add_argument("--html", metavar="FILE", help="write a self-contained report")
    output.add_argument("--photos", metavar="DIR", help="photos to draw the report's images over")
    output.add_argument("--save", metavar="STORE", help="save the result, for pantk.open_result")
    output.add_argument("--overwrite", action="store_true", help="replace pantk's earlier output")
    reading = parser.add_argument_group("reading", "--gt-X and --pred-X set option X for one side.")
    for name, settings in READ_FLAGS.items():
        if name in SHARED_FLAGS:
            reading.add_argument(f"--{name}", **settings)
        for side in ("gt", "pred"):
            flags = [f"--{side}-{name}"]
            if side == "pred" and name in PRED_FLAGS:
                flags.append(f"--{name}")
            reading.add_argument(
                *flags, **(settings | HIDDEN_FLAGS if name in SHARED_FLAGS else settings)
            )
    reading.add_argument(
        "--offset", type=_parse_integers, metavar="Z,Y,X", help="the truth's box in a store"
    )
    _add_shared_read_arguments(reading)


def _add_merge_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--instances", required=True, help="COCO results with masks and scores")
    parser.add_argument("--semantic", help="COCO results, or class map files")
    parser.add_argument("--like", metavar="TRUTH", help="the truth, for categories, ids and sizes")
    parser.add_argument("--output", required=True, help="a .json file or a .zarr store")
    parser.add_argument("--order", default="score", help="score, larger, smaller, first or last")
    parser.add_argument(
        "--min-score", type=float, default=0.0, help="drop instances that score lower"
    )
    parser.add_argument("--max-overlap", type=float, default=1.0, help="drop more covered ones")
    parser.add_argument("--min-stuff-area", type=int, default=0, help="smaller stuff becomes void")
    parser.add_argument("--categories", metavar="FILE", help="JSON categories, or a dataset's name")
    parser.add_argument("--category-map", **READ_FLAGS["category-map"])
    parser.add_argument("--semantic-map", metavar="MAP", help="the same, for --semantic alone")
    parser.add_argument("--void", **READ_FLAGS["void"])
    _add_output_arguments(parser)


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="pantk", description="Score and explain panoptic segmentation.")
    parser.add_argument("--version", action="version", version=f"pantk {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        subparser.register("action", None, _StoreOnce)
        _add_execution_arguments(subparser)
        return subparser

    _add_eval_arguments(add_command("eval", "score a prediction against the truth"))
    check = add_command("check", "list every problem in truth or, with --like, in a prediction")
    _add_input_arguments(check)
    _add_pairing_arguments(check)
    convert = add_command("convert", "write labels in another format")
    _add_input_arguments(convert)
    convert.add_argument("output", help="a .json file or a .zarr store")
    convert.add_argument("--is-truth", action="store_true", help="the labels are ground truth")
    _add_output_arguments(convert)
    _add_merge_arguments(add_command("merge", "combine instance and semantic predictions"))
    sample = add_command("sample", "write generated street scenes as sample data")
    sample.add_argument("folder")
    sample.add_argument("--images", type=int, default=12, metavar="N", help="default: 12")
    sample.add_argument("--seed", type=int, default=0)
    sample.add_argument("--overwrite", action="store_true", help="replace pantk's earlier output")
    return parser
