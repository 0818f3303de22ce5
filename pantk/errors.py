"""Exception and warning classes, and helpers for validation and error messages."""

import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import islice, takewhile
from numbers import Integral, Real
from traceback import format_exception, walk_stack
from typing import Any

_URL_SECRETS = (
    # A password, which may hold an unescaped "@" or "/". A number before "/" is a port.
    r"(\w\w://?[^/\s:@[]{0,256}:)(?!\d+/)\S{0,1024}?(?=@[^/\s@]*(?:[/\s]|$))",
    r"(https?://)[^/\s:@]{1,4096}(?=@[^/\s@]*(?:[/\s]|$))",  # a token in place of a user name
    r"(https?://[^\s?]{1,4096}\?)[\w.-]{1,256}=[^\s'\"]+",  # the query of a signed URL
)


class InputError(ValueError):
    """The data or an option is invalid. The message gives the location and the fix.

    >>> pantk.evaluate([[1]], [[1]], threshold=50)
    Traceback (most recent call last):
    pantk.errors.InputError: threshold must be an IoU >= 0 and < 1, got 50.
    """

    findings: Sequence[Any] = ()
    """Every problem as a `Finding`, including any that the message omits."""

    def __init__(self, *messages: object, options: Iterable[str] = ()) -> None:
        """`options` names the read and pairing options that the message recommends."""
        self.options = tuple(options)
        super().__init__(*(mask_credentials(str(message)) for message in messages))

    def __str__(self) -> str:
        return escape_control_characters(super().__str__())


class UnreadableError(InputError, OSError):
    """A file is missing, truncated or corrupt."""


class LabelsChangedError(InputError):
    """A later pixel pass read different labels than the first one."""

    def __str__(self) -> str:
        return "The labels have changed since they were scored. Evaluate them again."


class MissingExtraError(ImportError):
    """An optional library is not installed."""


class DataWarning(UserWarning):
    """The data was scored, but has a defect that `result.notes` describes.

    To raise an exception instead:

    >>> import warnings
    >>> warnings.simplefilter("error", pantk.DataWarning)
    """


def emit_data_warning(text: str) -> None:
    """Emit a DataWarning attributed to the first stack frame outside this package."""
    module_names = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    internal_modules = takewhile(
        lambda module: module.partition(".")[0] == __package__, module_names
    )
    warnings.warn(text, DataWarning, stacklevel=1 + len(list(internal_modules)))


def format_truncated_list(items: Iterable[object], total: int | None = None, limit: int = 5) -> str:
    """Join the first `limit` items, and append the number of omitted ones."""
    if total is None:
        items = list(items)
        total = len(items)
    shown = ", ".join(str(item) for item in islice(items, limit))
    return shown if total <= limit else f"{shown} and {total - limit:,} more"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Format `count` with its noun: "1 image", "2 images"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_shape(shape: Iterable[int]) -> str:
    return " × ".join(str(int(length)) for length in shape)


def validate_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise unless `value` is one of `choices`."""
    allowed = list(choices)
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def is_integer(value: object) -> bool:
    """Whether `value` is a Python or NumPy integer. mypy takes `int` not to be an `Integral`."""
    return isinstance(value, Integral)


def is_real(value: object) -> bool:
    return isinstance(value, Real)


def validate_limit(name: str, value: int, limit: int) -> None:
    """Raise if `value` exceeds `limit`, which bounds memory use and run time."""
    if value > limit:
        raise InputError(f"{name} must be at most {limit:,}, got {value:,}.")


def to_bounded_list(name: str, values: Any, limit: int) -> list[Any]:
    """Convert a scalar or an iterable to a list. At most `limit` + 1 items are consumed."""
    is_iterable = isinstance(values, Iterable) and not isinstance(values, str)
    items = list(islice(values, limit + 1)) if is_iterable else [values]
    if len(items) > limit:
        raise InputError(f"{name} must have at most {limit:,} values.")
    return items


def validate_choices(name: str, selection: object, choices: Iterable[str]) -> list[str]:
    """Validate one of `choices` or a list of them, and return a list."""
    values: list[Any] = list(selection) if isinstance(selection, list | tuple) else [selection]
    if not values or len(set(map(str, values))) < len(values):
        raise InputError(f"{name} must be a name or a list of distinct names, got {selection!r}.")
    for value in values:
        validate_choice(name, value, choices)
    return values


def escape_control_characters(text: object) -> str:
    """Return `text` for display, with control characters escaped and URL credentials masked."""
    masked = mask_credentials(str(text))
    if masked.isprintable():
        return masked
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in masked)


def mask_credentials(text: str) -> str:
    """Replace the passwords and tokens of any URLs in `text` with "***"."""
    if ":/" in text:  # pathlib reduces "://" to ":/"
        for pattern in _URL_SECRETS:
            text = re.sub(pattern, r"\1***", text)
    return text


def get_safe_cause(error: BaseException) -> BaseException | None:
    """Return `error` for `raise ... from`, or None if its traceback shows a URL's credentials."""
    text = "".join(format_exception(error, limit=0))
    return error if mask_credentials(text) == text else None


@contextmanager
def wrap_read_errors(file: object) -> Iterator[None]:
    """Convert other libraries' exceptions to an UnreadableError that names `file`."""
    try:
        yield
    except InputError, MissingExtraError, MemoryError, SystemError:
        raise
    except Exception as error:
        raise UnreadableError(f"Cannot read {file}: {error}") from get_safe_cause(error)


@contextmanager
def propagate_interrupts() -> Iterator[None]:
    """Re-raise a KeyboardInterrupt that numba wrapped in a SystemError during a kernel."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


def import_optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}. Install it with: pip install "pantk[{extra}]"'
        ) from error
