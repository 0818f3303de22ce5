"""`check`: every problem in one side, found by the checks that `evaluate` makes."""

from dataclasses import dataclass

from pantk.core.findings import ERROR, Finding, format_findings, from_error
from pantk.engine.reduce import Execution
from pantk.errors import InputError, escape_control_characters, format_count
from pantk.formats.options import ReadOptions
from pantk.formats.registry import read_labels
from pantk.formats.types import Labels
from pantk.pairing.inputs import PairingOptions
from pantk.pipeline.checking import check_maps


@dataclass(frozen=True)
class Report:
    """The `findings` of `check`, and the number of `images` that it checked."""

    images: int
    findings: list[Finding]

    @property
    def errors(self) -> list[str]:
        """One message for each problem that would stop an evaluation, with its image count."""
        return format_findings(finding for finding in self.findings if finding.severity == ERROR)

    @property
    def warnings(self) -> list[str]:
        """One message for each other problem."""
        return format_findings(finding for finding in self.findings if finding.severity != ERROR)

    @property
    def ok(self) -> bool:
        return not self.errors

    def lines(self, limit: int | None = None) -> list[str]:
        lines = []
        messages_by_severity = {"error": self.errors, "warning": self.warnings}
        for severity, messages in messages_by_severity.items():
            lines += [
                f"{severity}: {escape_control_characters(message)}" for message in messages[:limit]
            ]
            if limit is not None and len(messages) > limit:
                lines.append(f"... and {len(messages) - limit:,} more in .{severity}s")
        totals = ", ".join(
            format_count(len(messages), severity)
            for severity, messages in messages_by_severity.items()
        )
        return [*lines, f"Checked {format_count(self.images, 'image')}: {totals}."]

    def __repr__(self) -> str:
        return "\n".join(self.lines(limit=20))


def check(
    dataset: Labels,
    *,
    like: Labels | None = None,
    pair_by: str | None = None,
    align: str | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Report:
    """List every problem in the truth or, given `like=truth`, in a prediction.

    It reads the pixels of `like` only if `dataset` seems to hold binary masks.

    Parameters
    ----------
    dataset : xarray.Dataset
        Or anything that a reader takes with its default options.
    like : xarray.Dataset, optional
        The truth, if `dataset` is a prediction.
    pair_by, align, workers, progress
        As for `evaluate`.

    Returns
    -------
    Report
        It has `ok`, the `errors` and `warnings` as strings, and all of them as `findings`. A
        problem in several images is one string, but one finding for each image.

    Examples
    --------
    >>> pantk.check("data/baseline.json", like="data/truth.json")
    Checked 12 images: 0 errors, 0 warnings.
    >>> pantk.check(pantk.from_arrays([[1, 2]], segments=[{"id": 1, "category_id": 7}])).warnings[0]
    'Image 0: Segment id 2 is in the pixels but not in the list of segments (segments_info).'
    """
    truth = None if like is None else read_labels(like)
    pairing = PairingOptions("all", pair_by, align)
    try:
        maps = read_labels(dataset, ReadOptions(truth, explicit_pairing=pairing.explicit_pairing))
    except InputError as error:
        return Report(0, from_error(error))
    return Report(*check_maps(maps, truth, Execution(workers, progress), pairing))
