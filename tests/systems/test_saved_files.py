"""Every format, as programs save it, as accidents leave it, and beyond the limits."""

import codecs
import gzip
import io
import random
import re
import tracemalloc
import zipfile

import pytest

from hzlib.errors import HzlibError
from hzlib.systems import limits
from tests.systems.examples import FILES


def zipped(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("inside", text)
    return buffer.getvalue()


WAYS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 BE": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n  \n"),
    "padding": lambda text: "  " + text.replace("\n", "  \n  ").replace(",", " , "),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "Unicode minus": lambda text: re.sub(r"-(?=\d\.)", "\u2212", text),
    "Fortran": lambda text: text.replace("0.001", "1.0D-3"),
    "exponent": lambda text: text.replace("0.001", "1e-3"),
    "upper case": lambda text: text if "<" in text else text.upper(),
    "lower case": lambda text: text.lower(),
    "Markdown fence": lambda text: f"```text\n{text}\n```\n",
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "zip": zipped,
}
PIECES = [*"\n ,;:\"'[]{}()#-+.01e&*!<>/=\t\\^j", "nan", "1e999", "9" * 30, "null", "true", "[]"]
PIECES += ["{}", "-1", "0.5", "\u2212", "\0", "é", "\U0001f600", "²", "\\ud800", "\x0c", "\u2028"]


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_gives_the_clean_files_result(read, name):
    clean = read(FILES[name]).fingerprint
    assert [way for way, save in WAYS.items() if read(save(FILES[name])).fingerprint != clean] == []


@pytest.mark.parametrize("name", ["gset.txt", "model.coo", "bonds.txt"])
def test_rows_of_numbers_may_pass_through_a_spreadsheet(read, name):
    clean = read(FILES[name]).fingerprint
    for delimiter, mark in ";,", "\t,", ",.", " ,":
        rows = (
            row if "#" in row else row.replace(" ", delimiter) for row in FILES[name].split("\n")
        )
        assert read("\n".join(rows).replace(".", mark)).fingerprint == clean


@pytest.mark.parametrize(
    "name", [n for n in FILES if n.endswith(("csv", "txt", "coo", "data", "dump"))]
)
@pytest.mark.parametrize("title", ["Couplings of run 12", "Sample: CuO, 2024\nSource: fit"])
def test_rows_may_have_a_title(read, name, title):
    assert read(f"{title}\n\n{FILES[name]}").fingerprint == read(FILES[name]).fingerprint


def mangled(text, rng):
    """The text with a few words or lines lost, doubled or replaced, or cut short."""
    parts = re.split(r"(\n)" if rng.random() < 0.2 else r"([-\w.]+|\W)", text)
    parts = [part for part in parts if part]
    for _ in range(rng.choice([1, 1, 2, 4])):
        k = rng.randrange(len(parts))
        other = rng.choice(PIECES if rng.random() < 0.7 else parts)
        parts[k] = rng.choice(["", other, other, other + parts[k], 2 * parts[k]])
    return "".join(parts[: rng.randrange(len(parts))] if rng.random() < 0.1 else parts)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.filterwarnings("error")
def test_a_mangled_file_gives_a_result_or_our_error(read_all, name):
    rng, refused = random.Random(name), 0
    for _ in range(80):
        try:
            assert read_all(mangled(FILES[name], rng))
        except HzlibError as error:
            assert "input.dat" in str(error)
            refused += 1
    assert 0 < refused < 80


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"i,j,J\n0,1,1", mtime=0)[:-5], "archive is damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(20), "Save the sheet as CSV"),
        (b"\x93NUMPY\x01\x00v\x00{'descr'", "is not text"),
    ],
)
def test_a_file_that_is_not_text_says_so(refusal, content, message):
    assert message in refusal(content)


ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(12)
)


@pytest.mark.parametrize(
    ("content", "what"),
    [
        ('{"n_sites": 1000001, "field": 1}', "sites"),
        ("lattice: cubic\nsize: 101", "sites"),
        ("lattice: pyrochlore\nsize: 62\nJ2: 1\nJ: [1, 2, 3, 4]", "sites and bonds"),
        ("lattice: chain\nsize: 4\nh: 0..1000\nJ: 0..1000", "points in a sweep"),
        ("1000001 1\n1 2 1", "sites"),
        ("5000 10000001\n1 2 1", "bonds"),
        ("1 [Z1000000]", "sites"),
        ('[["Z", [999999999999], 1]]', "sites"),
        ("&FCI NORB=5000, NELEC=2 /\n1 1 1 1 1", "bonds"),
        ("[" * 100_000, "levels of nesting"),
        ("a: " + "[" * 100_000, "levels of nesting"),
        ("<graphml>" + "<a>" * 100_000, "levels of nesting"),
        (ALIASES, "values from YAML aliases"),
    ],
    ids=lambda value: value[:24],
)
def test_a_small_file_that_asks_for_too_much_is_refused_without_allocating(refusal, content, what):
    tracemalloc.start()
    try:
        message = refusal(content)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert re.search(f"{what}.* more than the limit", message)
    assert peak < 5e6


def test_long_files_are_refused_before_their_rows_are_read(read, refusal, monkeypatch):
    monkeypatch.setattr(limits, "BONDS", 3)
    assert len(read("i,j,J\n0,1,1\n\n# remark\n1,2,1\n2,3,1\n\n").pairs) == 3
    assert "4 rows are more than" in refusal("i,j,J\n" + "0,1,x\n" * 4)
    assert "rows in one list" in refusal('{"exchange": [' + "[x]," * 4 + "]}")
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    assert "1,001 bytes are more than" in refusal(" " * 1001)
    for packed in gzip.compress(b" " * 1001), 2 * gzip.compress(b" " * 600):
        assert re.search("unpacked bytes.* are more than", refusal(packed))
