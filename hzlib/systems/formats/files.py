"""From a path to clean text: compression, encodings and line ends."""

import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from hzlib.systems import limits
from hzlib.systems.names import BadInput

_SPREADSHEET = "this is a spreadsheet program's own file. Save the sheet as CSV."
_CHUNK = 2**20
_DEFLATE_RATIO = 1032  # the most by which gzip can shrink anything


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is gzip or a zip of one file."""
    try:
        limits.check(path.stat().st_size, limits.FILE_BYTES, "bytes")
        with path.open("rb") as stream:
            # A pipe has no size to check beforehand.
            data = stream.read() if path.is_file() else _read_pipe(stream)
    except OSError as error:
        raise BadInput(f"cannot be read ({error.strerror}). Check the path.") from None
    try:
        if data.startswith(b"\x1f\x8b"):
            _check_gzip_trailer(data)
            return _unpacked(lambda: gzip.GzipFile(fileobj=io.BytesIO(data)))
        if data.startswith(b"PK\x03\x04"):
            return _unzipped(zipfile.ZipFile(io.BytesIO(data)))
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise BadInput(f"the archive is damaged ({error}). Copy or pack it again.") from None
    return data


def _read_pipe(stream: IO[bytes]) -> bytes:
    data = bytearray()
    while chunk := stream.read(_CHUNK):
        data += chunk
        limits.check(len(data), limits.FILE_BYTES, "bytes")
    return bytes(data)


def _check_gzip_trailer(data: bytes) -> None:
    """The last four bytes give the unpacked size, unless the file was cut short."""
    size = int.from_bytes(data[-4:], "little")
    if size <= _DEFLATE_RATIO * len(data):
        limits.check(size, limits.FILE_BYTES, "unpacked bytes (if the archive is whole)")


def _unpacked(opened: Callable[[], Any]) -> bytes:
    """Counts the bytes in a first pass that keeps none of them."""
    size = 0
    with opened() as stream:
        while chunk := stream.read(_CHUNK):
            size += len(chunk)
            limits.check(size, limits.FILE_BYTES, "unpacked bytes")
    with opened() as stream:
        return stream.read()


def _unzipped(archive: zipfile.ZipFile) -> bytes:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not name.startswith("__MACOSX/")]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise BadInput(_SPREADSHEET)
    if len(names) != 1:
        raise BadInput(f"the archive holds {len(names)} files. Unpack it and name those to read.")
    limits.check(archive.getinfo(names[0]).file_size, limits.FILE_BYTES, "unpacked bytes")
    return _unpacked(lambda: archive.open(names[0]))


def decode(data: bytes) -> str:
    """Text whose lines end in \\n, with no byte-order mark and only ordinary spaces."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadInput(_SPREADSHEET)
    from bs4.dammit import UnicodeDammit  # Slow to import, and a lattice spec has no need of it.

    decoded = UnicodeDammit(
        data or b" ", user_encodings=[json.detect_encoding(data), "windows-1252"]
    )
    text = (decoded.unicode_markup or "").rstrip("\0\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(
            "this is not a known format, or it is damaged: a NUL byte shows that it is not text. "
            "Export it as CSV or JSON.",
            f"line {line}",
        )
    if "\r" in text:
        text = re.sub(r"\r\r?\n|\r", "\n", text)
    if not text.isascii():
        text = re.sub("[\ufeff\u200b]", "", re.sub("[\u00a0\u2009\u202f]", " ", text))
    if "```" in text:
        text = re.sub(r"(?m)^```.*", "", text)  # Copied with its Markdown fence.
    if not text or text.isspace():
        raise BadInput("the file is empty. Check that it was saved whole.")
    return text
