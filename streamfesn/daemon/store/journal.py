"""Batches as bytes, and back."""

from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from streamfesn.engine.batch import Batch

_RUN = 4  # the least mean length that saves room


def _from_array(array: Any) -> tuple[Any, ...]:
    """A column of long runs, as most of a batch's are, is stored as their lengths and their values."""
    if array.ndim == 1 and len(array) > _RUN:
        bits = array.view(f"u{array.itemsize}")  # so that NaN equals itself
        if _RUN * np.count_nonzero(changes := bits[1:] != bits[:-1]) < len(array):
            ends = [-1, *changes.nonzero()[0].tolist(), len(array) - 1]
            return [last - before for before, last in pairwise(ends)], *_from_array(array[ends[1:]])
    return array.dtype.str, np.ravel(array).data.cast("B"), *array.shape[1:]


def _to_array(_type: type, stored: Any) -> Any:
    if not isinstance(stored[0], str):
        return _to_array(_type, stored[1:]).repeat(stored[0])
    dtype, data, *inner = stored
    return np.frombuffer(data, dtype).reshape(-1, *inner).copy()


_encoder = msgspec.msgpack.Encoder(enc_hook=_from_array)
_decoder: msgspec.msgpack.Decoder[Batch] = msgspec.msgpack.Decoder(Batch, dec_hook=_to_array)


def encode(batch: Batch) -> bytes:
    return _encoder.encode(batch)


def decode(body: bytes) -> Batch:
    return _decoder.decode(body)
