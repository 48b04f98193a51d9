"""Recognise an input by its content and hand it to its reader."""

from collections.abc import Iterator, Mapping
from typing import Any

from hzlib.config.systems import ReadOptions
from hzlib.systems.formats import files, native, specs
from hzlib.systems.formats.documents import read_documents
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import within


def read_content(data: bytes, options: ReadOptions) -> Iterator[Hamiltonian]:
    yield from read_text(files.decode(data), options)


def read_text(text: str, options: ReadOptions) -> Iterator[Hamiltonian]:
    for place, document in read_documents(text):
        with within(place):
            yield from read_document(document, options)


def read_document(document: Any, options: ReadOptions) -> Iterator[Hamiltonian]:
    if isinstance(document, Mapping) and "systems" in document:
        document = document["systems"]
    for item in document if isinstance(document, list) else [document]:
        yield from (
            specs.read_spec(item, options)
            if specs.is_spec(item)
            else [native.from_native(item, options)]
        )
