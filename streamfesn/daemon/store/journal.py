"""Batches as bytes, and back."""

from typing import Any

import msgspec
import numpy as np

from streamfesn.engine.batch import Batch


def _from_array(array: Any) -> tuple[Any, ...]:
    """A column of one value, as most of a batch's are, is stored as that value and its count."""
    if array.ndim == 1 and len(array) > 1 and array[1:].tobytes() == array[:-1].tobytes():
        return len(array), *_from_array(array[:1])
    return array.dtype.str, np.ravel(array).data.cast("B"), *array.shape[1:]


def _to_array(_type: type, stored: Any) -> Any:
    if isinstance(stored[0], int):
        return _to_array(_type, stored[1:]).repeat(stored[0])
    dtype, data, *inner = stored
    return np.frombuffer(data, dtype).reshape(-1, *inner).copy()


_encoder = msgspec.msgpack.Encoder(enc_hook=_from_array)
_decoder: msgspec.msgpack.Decoder[Batch] = msgspec.msgpack.Decoder(Batch, dec_hook=_to_array)


def encode(batch: Batch) -> bytes:
    return _encoder.encode(batch)


def decode(body: bytes) -> Batch:
    return _decoder.decode(body)
