"""Serializes `OverlapTables` for the state of a torchmetrics Metric.

That state may be loaded from a checkpoint, so it is MessagePack: a pickle could execute code.
"""

import zlib
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from pantk import __version__
from pantk.core.tables import OverlapTables
from pantk.errors import InputError

from .coco.document import to_builtin

_LENGTH_BYTES = 8


def _encode(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return to_builtin(value)
    return (
        value.dtype.str,
        value.shape,
        value.tolist() if value.dtype == object else value.tobytes(),
    )


def _decode(type_: Any, value: Any) -> np.ndarray:
    dtype, shape, data = value
    array = np.frombuffer(data, dtype) if isinstance(data, bytes) else np.array(data, object)
    return array.reshape(shape).copy()


_encoder = msgspec.msgpack.Encoder(enc_hook=_encode)
_decoder = msgspec.msgpack.Decoder(tuple[str, OverlapTables | bytes], dec_hook=_decode)


def to_record(content: OverlapTables | bytes) -> bytes:
    """Serialize tables or a caller's marker as a length-prefixed, concatenable record."""
    data = zlib.compress(_encoder.encode((__version__, content)), 1)
    return len(data).to_bytes(_LENGTH_BYTES) + data


def from_records(data: bytes) -> Iterator[OverlapTables | bytes]:
    stop = 0
    while stop < len(data):
        start = stop + _LENGTH_BYTES
        stop = start + int.from_bytes(data[stop:start])
        try:
            version, content = _decoder.decode(zlib.decompress(data[start:stop]))
        except zlib.error, msgspec.DecodeError:
            version = None
        if version != __version__:
            raise InputError(
                "The metric's state is corrupt, or from another version of pantk. Call reset()."
            )
        yield content
