"""A model's state as one file, without pickle.

A state is a tree of dicts and lists whose leaves are JSON scalars and numeric arrays. The file is a
zip of one `.npy` member an array, and the tree in MessagePack. Zip checksums reveal damage, and
each member's comment has the checksums of its blocks of rows, which tell where it lies.
"""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.lib import format as npy

from streamfesn.errors import StoreError

State: TypeAlias = dict[str, Any]

_TREE = "tree.msgpack"
# The MessagePack extension codes of a reference to an array member. `.npy` forgets that records are
# aligned, and numba would take them for another type.
_ARRAY, _ALIGNED_RECORDS = 1, 2
_PIECE_BYTES = 256 << 10  # copied at a time, to stay in the processor's cache
_BLOCK_BYTES, _MOST_BLOCKS = 16 << 10, 8192  # a zip comment holds 64 KB


class Damaged(NamedTuple):
    """In an array's place."""

    array: Any  # with zeros in `rows`; None if it cannot be read at all
    rows: list[int]


def save(path: Path, state: State) -> None:
    """Write `state` durably. The file at `path` is replaced whole or not at all."""
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:

                def add_array(value: Any) -> Any:
                    if isinstance(value, np.generic):
                        return value.item()
                    code = _ALIGNED_RECORDS if value.dtype.isalignedstruct else _ARRAY
                    name = f"{len(archive.filelist)}.npy"
                    with archive.open(name, "w", force_zip64=True) as member:
                        _write_array(member, value)
                    archive.getinfo(name).comment = b"".join(map(_checksum, _blocks(value)))
                    return msgspec.msgpack.Ext(code, name.encode())

                archive.writestr(_TREE, msgspec.msgpack.encode(state, enc_hook=add_array))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def load(path: Path | bytes) -> State:
    """Read a file written by `save`, or its content. Tuples come back as lists."""
    with _opened(path) as archive:

        def read_array(code: int, name: memoryview) -> Any:
            with archive.open(bytes(name).decode()) as member:
                return _read_array(code, member)

        state: State = msgspec.msgpack.decode(archive.read(_TREE), ext_hook=read_array)
        return state


def load_damaged(path: Path) -> State:
    """As `load`, with a `Damaged` in the place of each array that is."""
    with _opened(path) as archive:

        def read_array(code: int, name: memoryview) -> Any:
            info = None
            with suppress(Exception), archive.open(info := archive.getinfo(bytes(name).decode())) as member:
                array = _read_array(code, member)
                if not member.read():
                    return array
            if info and info.comment:
                with suppress(Exception):
                    return _sound_blocks(code, archive, info)
            return Damaged(None, [])

        state: State = msgspec.msgpack.decode(archive.read(_TREE), ext_hook=read_array)
        return state


def _sound_blocks(code: int, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Damaged:
    del info.CRC  # so that zipfile reads on
    with archive.open(info) as member:
        array = _read_array(code, member)
    rows: list[int] = []
    start = 0
    for number, block in enumerate(_blocks(array)):
        if _checksum(block) != info.comment[4 * number :][:4]:
            block[:] = 0
            rows += range(start, start + len(block))
        start += len(block)
    return Damaged(array if 0 < len(rows) < len(array) else None, rows)


def _write_array(member: IO[bytes], array: Any) -> None:
    """As `np.save`, which would copy records field by field, and so more slowly."""
    npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
    member.writelines(_pieces(array))


def _read_array(code: int, member: Any) -> Any:
    if npy.read_magic(member) != (1, 0):
        raise ValueError("an array has an unknown version")
    shape, is_fortran, dtype = npy.read_array_header_1_0(member)
    array = np.empty(shape, dtype, "F" if is_fortran else "C")
    for piece in _pieces(array):
        if member.readinto(piece) < len(piece):
            raise EOFError("an array is cut short")
    if code == _ALIGNED_RECORDS:
        fields = [(field, array.dtype[field]) for field in array.dtype.names or ()]
        return array.view(np.dtype(fields, align=True))
    return array


def _pieces(array: Any) -> Iterator[Any]:
    """Its bytes; views, if it is contiguous. numpy refuses this for an array of objects."""
    data = array.ravel("A").view(np.uint8)
    return (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))


def _blocks(array: Any) -> list[Any]:
    """The bytes of a few rows each; none where one block would hold all."""
    if array.nbytes <= _BLOCK_BYTES or not array.flags.c_contiguous:
        return []
    rows = array.reshape(len(array), -1).view(np.uint8)
    return np.array_split(rows, min(len(rows), -(-array.nbytes // _BLOCK_BYTES), _MOST_BLOCKS))


def _checksum(block: Any) -> bytes:
    return zlib.crc32(block).to_bytes(4)


def verify(path: Path) -> None:
    """Check every checksum, without holding the state in memory."""
    with _opened(path) as archive:
        if member := archive.testzip():
            raise zipfile.BadZipFile(f"the checksum of {member} does not match")
        # The zip's directory has no checksum, and damage to it can hide members.
        msgspec.msgpack.decode(
            archive.read(_TREE), ext_hook=lambda _, name: archive.getinfo(bytes(name).decode())
        )


def name_of(path: Path | bytes) -> str:
    return "the file" if isinstance(path, bytes) else str(path)


@contextmanager
def _opened(path: Path | bytes) -> Iterator[zipfile.ZipFile]:
    with io.BytesIO(path) if isinstance(path, bytes) else path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except Exception as error:  # damage can surface as any error of the zip and npy parsers
            raise StoreError(f"{name_of(path)} is damaged or is no streamfesn state: {error}") from error
