"""From a path to the files inside it: folders, zip and tar archives, compression, standard input."""

import bz2
import functools
import gzip
import io
import lzma
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from streamfesn.errors import InputError
from streamfesn.files.text import decoded

MAX_EXPANSION = 500  # counter files shrink up to about 100 times; a bomb, 1,000 times or more
SMALL_BYTES = 16 << 20  # whatever its ratio, this much is harmless
MAX_WRAPPINGS = 4  # a zip of a gzipped tar of gzipped files

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
# What lies beside data in a folder or an archive: hidden and lock files, notes, screenshots, scope set-ups.
_BESIDE_DATA = re.compile(
    r"(^|/)(\.|~\$|__MACOSX/|_SUCCESS|_(common_)?metadata|readme|licen[cs]e)"
    r"|\.(md|pdf|png|jpe?g|bmp|db|ini|set|log|cir)$",
    re.IGNORECASE,
)
_DAMAGE = (EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class Source(NamedTuple):
    """One file, which can be opened many times until the next one is asked for."""

    name: str  # for messages
    inner: PurePosixPath  # its path below the folder or archive that was given, else its own name
    open: Callable[[], IO[bytes]]
    stored_bytes: int  # on disk, of the outermost file

    @property
    def stem(self) -> str:
        return re.sub(r"(\.[a-z][a-z0-9]{1,6})?(\.(gz|bz2|xz))?$", "", self.inner.name, flags=re.IGNORECASE)

    def start(self, size: int = 512) -> bytes:
        with self.open() as file:
            return file.read(size)

    def read(self) -> bytes:
        return self.start(-1)

    def chunks(self, size: int) -> Iterator[bytes]:
        """Most end with a line, so that they need not be cut and joined again."""
        with self.open() as file:
            while chunk := file.read(size):
                yield chunk + file.readline(1 << 12)

    def text(self, encoding: str | None, size: int, errors: str = "strict") -> Iterator[str]:
        """In pieces of about `size` bytes."""
        return decoded(self.chunks(size), encoding, errors)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put the file's name on whatever goes wrong while it is read."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "the given encoding")
        raise InputError(
            f"{name}: this is not text in {encoding}; give --encoding, such as gbk, cp1252 or utf-16"
        ) from None
    except _DAMAGE as error:
        raise InputError(f"{name}: the archive is damaged or cut short ({error})") from None
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None


def sources(path: Path) -> Iterator[Source]:
    """Every data file at `path`, unwrapped, in the order of their names."""
    if str(path) == "-":
        files = [("standard input", "stdin", Path(_spooled(sys.stdin.buffer).name))]
    elif path.is_dir():
        inside = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
        files = [(str(inside[name]), name, inside[name]) for name in _data_files(inside)]
    elif path.is_file():
        files = [(str(path), path.name, path)]
    elif path.exists():
        files = [(str(path), path.name, Path(_spooled(path).name))]
    else:
        raise InputError(f"{path}: no such file or folder")
    found = False
    for name, inner, file in files:
        source = Source(name, PurePosixPath(inner), functools.partial(_binary, file), file.stat().st_size)
        with blaming(name):
            for unwrapped in _unwrapped(source, MAX_WRAPPINGS):
                found = True
                yield unwrapped
    if not found:
        raise InputError(f"{path}: there are no data files in it")


def _binary(path: Path) -> IO[bytes]:
    return path.open("rb")


@functools.cache
def _spooled(pipe: IO[bytes] | Path) -> IO[bytes]:
    """A pipe can be read only once, so a copy of it lasts as long as the process."""
    copy = tempfile.NamedTemporaryFile()  # noqa: SIM115
    with pipe.open("rb") if isinstance(pipe, Path) else pipe as file:
        shutil.copyfileobj(file, copy)
    copy.flush()
    return copy


def _data_files(names: Iterable[str]) -> list[str]:
    """In natural order: board2 comes before board10."""
    wanted = [name for name in names if not _BESIDE_DATA.search(name.removeprefix("./"))]
    return sorted(wanted, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _unwrapped(source: Source, wrappings: int) -> Iterator[Source]:
    if wrappings < 0:
        raise InputError(f"archives are nested more than {MAX_WRAPPINGS} deep")
    start = source.start()
    for magic, decompress in _DECOMPRESSORS.items():
        if start.startswith(magic):
            opener = functools.partial(_decompressed, source, decompress)
            yield from _unwrapped(source._replace(open=opener), wrappings - 1)
            return
    if start.startswith(b"PK\x03\x04"):
        yield from _zip_members(source, wrappings)
    elif start[257:262] == b"ustar":
        with source.open() as file, tarfile.open(fileobj=file, mode="r|") as tar:
            for member in tar:
                if member.isfile() and _data_files([member.name]) and (content := tar.extractfile(member)):
                    check_expansion(member.size, source.stored_bytes)
                    copy = functools.partial(io.BytesIO, content.read())
                    yield from _unwrapped(_member(source, member.name, copy), wrappings - 1)
    else:
        yield source


def _zip_members(source: Source, wrappings: int) -> Iterator[Source]:
    with source.open() as file:
        archive = zipfile.ZipFile(file if file.seekable() else io.BytesIO(file.read()))
        members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
        check_expansion(sum(member.file_size for member in members.values()), source.stored_bytes)
        if "[Content_Types].xml" in members or "META-INF/manifest.xml" in members:  # a workbook
            yield source
            return
        for name in _data_files(members):
            try:
                archive.open(name).close()
            except (RuntimeError, OSError) as error:  # a password, a method that zipfile lacks, damage
                raise InputError(f"{name} cannot be unzipped ({error}); unzip it first") from None
            yield from _unwrapped(_member(source, name, functools.partial(archive.open, name)), wrappings - 1)


def _member(archive: Source, name: str, opener: Callable[[], IO[bytes]]) -> Source:
    return Source(f"{archive.name}:{name}", archive.inner.parent / name, opener, archive.stored_bytes)


def check_expansion(size: int, stored: int) -> None:
    if size > max(SMALL_BYTES, MAX_EXPANSION * stored):
        raise InputError(
            f"it expands to over {MAX_EXPANSION} times its size; if it is sound, unpack it or save it as CSV"
        )


def _decompressed(source: Source, decompress: Callable[..., Any]) -> IO[bytes]:
    return io.BufferedReader(_Expanding(source, decompress), 1 << 16)


class _Expanding(io.RawIOBase):
    """A decompressed stream that stops as soon as it has grown too much for the bytes used so far."""

    def __init__(self, source: Source, decompress: Callable[..., Any]) -> None:
        self._packed = source.open()
        self._stream = decompress(self._packed)
        self._stored = source.stored_bytes
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._stream.readinto(buffer)
        except OSError as error:  # as gzip and bz2 report damage
            raise EOFError(error) from None
        self._size += count
        check_expansion(self._size, min(self._packed.tell(), self._stored))
        return count

    def tell(self) -> int:
        return self._size

    def close(self) -> None:
        self._packed.close()
        super().close()
