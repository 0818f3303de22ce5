"""Findings: structured errors, warnings and notes about the data, formatted on demand."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pantk.errors import (
    InputError,
    UnreadableError,
    emit_data_warning,
    escape_control_characters,
    format_count,
    format_truncated_list,
)

from .messages import ADVISED_OPTIONS, MESSAGES, format_message, is_about_one_image
from .stored_keys import from_stored, to_stored

type Side = Literal["truth", "pred"]
SIDES: tuple[Side, Side] = ("truth", "pred")
ERROR, WARNING, NOTE = "error", "warning", "note"
DEFERRED_CODES = frozenset({"order_in_doubt"})
MAX_LISTED = 10
_STORED_KEYS = {
    "code": "code",
    "side": "side",
    "images": "images",
    "severity": "severity",
    "details": "details",
}


@dataclass(frozen=True)
class Finding:
    """An error, warning or note about the data. `str(finding)` returns its message.

    Attributes
    ----------
    code : str
        The kind of finding, such as "stale_area".
    side : {"truth", "pred"} or None
        The affected input, or None if it is not specific to one.
    images : tuple of int or str
        The ids of the affected images.
    severity : {"error", "warning", "note"}
        An error stops the evaluation. A warning is a defect in data that could still be scored.
    details : dict
        The counts, ids and names that the message quotes.

    Examples
    --------
    >>> finding = pantk.evaluate({"a": [[1, 2]]}, {"a": [[1, 2]], "b": [[1, 2]]}).findings[0]
    >>> finding.code, finding.side, finding.images, finding.severity
    ('extra_images', 'pred', ('b',), 'note')
    """

    code: str
    side: Side | None
    images: tuple[Any, ...]
    severity: str
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return format_message(MESSAGES[self.code][1], self.side, self.images, self.details)

    @property
    def options(self) -> tuple[str, ...]:
        """The read and pairing options that its message recommends."""
        return (*ADVISED_OPTIONS.get(self.code, ()), *self.details.get("options", ()))

    @property
    def is_deferred(self) -> bool:
        """Whether this error about a batch is raised only if no other images follow."""
        return self.code in DEFERRED_CODES

    def to_json(self) -> dict[str, Any]:
        return to_stored(self, _STORED_KEYS)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Finding:
        return from_stored(cls, {**fields, "images": tuple(fields["images"])}, _STORED_KEYS)


def create_finding(
    code: str, side: Side | None = None, images: Iterable[Any] = (), **details: Any
) -> Finding:
    """Create a finding with the default severity of `code`. NumPy values become builtins."""
    builtin_details = {name: _to_builtin(value) for name, value in details.items()}
    return Finding(code, side, tuple(_to_builtin(images)), MESSAGES[code][0], builtin_details)


def _to_builtin(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def report_images(
    code: str, side: Side | None, image_ids: np.ndarray, image_indices: np.ndarray, **details: Any
) -> list[Finding]:
    """Return one finding for all `image_indices`, with their number as `count`, or none."""
    if not len(image_indices):
        return []
    images = image_ids[np.flatnonzero(np.bincount(image_indices))]
    return [create_finding(code, side, images, count=len(image_indices), **details)]


def report_each_image(
    code: str, side: Side | None, image_ids: np.ndarray, image_indices: np.ndarray, ids: np.ndarray
) -> list[Finding]:
    """Return one finding per image in the sorted `image_indices`, with its segment `ids`."""
    if not len(image_indices):
        return []
    unique_indices, starts = np.unique(image_indices, return_index=True)
    return [
        create_finding(code, side, image_ids[[index]], ids=np.unique(segment_ids))
        for index, segment_ids in zip(unique_indices, np.split(ids, starts[1:]), strict=True)
    ]


def from_error(
    error: InputError, side: Side | None = None, images: Iterable[Any] = ()
) -> list[Finding]:
    """Convert `error` to findings."""
    code = "unreadable" if isinstance(error, OSError) else "refused"
    return list(error.findings) or [
        create_finding(code, side, images, cause=str(error), options=error.options)
    ]


def warn_of_findings(findings: Iterable[Finding]) -> None:
    """Emit one DataWarning for the findings that are warnings, if there are any."""
    if messages := [str(item) for item in findings if item.severity == WARNING]:
        emit_data_warning("\n".join(messages))


def format_findings(findings: Iterable[Finding], image_limit: int = 5) -> list[str]:
    """Return one message per problem, with a count and a list of the other affected images."""
    groups: dict[tuple[Any, ...], list[Finding]] = {}
    for index, item in enumerate(findings):
        # Causes that differ only in numbers or paths are the same problem.
        cause = re.sub(r"\S*[\d/\\]\S*", "", item.details.get("cause", ""))
        key = (
            (item.code, item.side, cause)
            if is_about_one_image(item.code, item.images)
            else (index,)
        )
        groups.setdefault(key, []).append(item)
    messages = []
    for first, *others in groups.values():
        labels = (
            f"{item.images[0]} (id {format_truncated_list(item.details['ids'])})"
            if "ids" in item.details
            else item.images[0]
            for item in others
        )
        message = str(first)
        if others:
            listing = format_truncated_list(labels, len(others), image_limit)
            message += (
                f" The same problem is in {format_count(len(others), 'more image')}: "
                f"{escape_control_characters(listing)}."
            )
        messages.append(message)
    return messages


def raise_for_errors(findings: Iterable[Finding]) -> None:
    """Raise one error that lists the findings that are errors, if there are any."""
    errors = [item for item in findings if item.severity == ERROR]
    if not errors:
        return
    lines = messages = format_findings(errors)
    if len(messages) > 1:
        lines = [
            f"{len(messages):,} problems:",
            *(f"- {message}" for message in messages[:MAX_LISTED]),
        ]
    if len(messages) > MAX_LISTED:
        lines.append(f"and {len(messages) - MAX_LISTED:,} more. `pantk check` lists them all.")
    error_type = (
        UnreadableError if any(item.code == "unreadable" for item in errors) else InputError
    )
    options = dict.fromkeys(name for item in errors for name in item.options)
    error = error_type("\n".join(lines), options=options)
    error.findings = errors
    raise error
