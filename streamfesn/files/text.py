"""Bytes to text."""

import codecs
import io
from collections.abc import Iterable, Iterator

import webencodings

from streamfesn.errors import InputError


def decoded(chunks: Iterable[bytes], encoding: str | None = None, errors: str = "strict") -> Iterator[str]:
    """The text by its byte-order mark, else in `encoding`, else in UTF-8. Every line ends in \\n."""
    try:
        "a".encode(name := encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is not an encoding such as gbk or cp1252") from None
    pieces, _ = webencodings.iter_decode(chunks, webencodings.Encoding(name, codecs.lookup(name)), errors)
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    yield from map(newlines.decode, pieces)
    yield newlines.decode("", final=True)
