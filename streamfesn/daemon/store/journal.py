"""Batches as bytes, and back."""

from typing import Any

import msgspec
import numpy as np

from streamfesn.engine.batch import Batch


def _from_array(array: Any) -> tuple[str, memoryview]:
    return array.dtype.str, np.ascontiguousarray(array).data.cast("B")


def _to_array(_type: type, stored: Any) -> Any:
    return np.frombuffer(stored[1], stored[0]).copy()


_encoder = msgspec.msgpack.Encoder(enc_hook=_from_array)
_decoder: msgspec.msgpack.Decoder[Batch] = msgspec.msgpack.Decoder(Batch, dec_hook=_to_array)


def encode(batch: Batch) -> bytes:
    return _encoder.encode(batch)


def decode(body: bytes | memoryview) -> Batch:
    return _decoder.decode(body)
