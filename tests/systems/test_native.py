import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from hzlib.cli.convert import write_native
from hzlib.ed.exact import lowest_energies
from hzlib.errors import HzlibError
from hzlib.systems.formats.native import to_native
from hzlib.systems.hamiltonian import Reference
from hzlib.systems.load import load_systems
from tests.dense import SHARED, needs_shared, random_system
from tests.systems.examples import FILES

DIMER = {"n_sites": 2, "exchange": [[0, 1, 1.0]]}
WORDS = ["no", "1e-3", "010", "null", " a: b #", 'say "x"\n', "Jé 芥", "~", "<<", "a\tb", "```"]


def text(**changes):
    return json.dumps(DIMER | changes)


@pytest.mark.parametrize(
    "content",
    [
        text(),
        f"[{text()}]",
        f'{{"systems": [{text()}]}}',
        f'{{"spec": {text()}, "mu": 3, "needs_fwl2": false}}',
        "n_spins: 2\nexchange:\n  - [1, 0, [1, 1, 1e0]]\n",
        "# i, j, J\nn_sites: 2\nexchange: [[\n  0, 1, 1\n]]",
        "- n_sites: 2\n  # i j J\n  exchange:\n  - - 0\n    - 1\n    - 1\n",
        '{"J": [[0, 1], [1, 0]], "h": [0, 0]}',
        "base: &base {n_sites: 2}\nsystems:\n  - <<: *base\n    exchange: [[0, 1, 1]]",
        "n_sites: 2\nnote: |\n  i j J\n  0 1 1\nexchange: [[0, 1, 1]]",
        "{'n_sites': 2, 'exchange': [[0, 1, 1.0D0],],}",
        text(exchange=[[0, 1, 0.25]], convention="pauli"),
        json.dumps({"convention": "pauli", "systems": [DIMER | {"exchange": [[0, 1, 0.25]]}]}),
    ],
)
def test_each_layout_gives_the_dimer(read, content):
    system = read(content)
    np.testing.assert_array_equal(system.exchange, [np.eye(3)])
    assert not system.warnings


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (2, [[0, 0, 2]] * 2),
        ([1, 2, 3], [[1, 2, 3]] * 2),
        ([1, 2], [[0, 0, 1], [0, 0, 2]]),
        ([[1, 2, 3], [4, 5, 6]], [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_each_form_of_the_field(read, field, expected):
    np.testing.assert_array_equal(read(text(field=field)).field, expected)
    np.testing.assert_array_equal(read(text(h=field, convention="pauli")).field / 2, expected)


@pytest.mark.parametrize(
    ("content", "place", "cause"),
    [
        (text(exchange=[[0, 1, 1], [1, 1, 1]]), "exchange[1]", "coupled to itself"),
        (text(exchange=[[0, 1, 1], [1, 0, 1]]), "exchange[1]", "already coupled on exchange[0]"),
        (text(exchange=[[1, 2, 1]]), "exchange[0]", "out of range"),
        (text(exchange=[[0, 1, float("nan")]]), "exchange[0]", "nan is not a finite number"),
        (text(exchange=[[0, 1, [1, 2]]]), "exchange[0]", "shape (2,)"),
        (text(exchange=[[0, 1, "1+2j"]]), "exchange[0]", "not Hermitian"),
        (text(exchange=[[0, 1, 2, 1.0]]), "exchange[0]", "A bond joins two sites"),
        (text(field=[[1, 2]]), "field", "shape is (1, 2)"),
        (text(n_sites=3, field=[1, 2, 3]), "field", "ambiguous"),
        (text(fields=1), "'fields'", "Did you mean 'field'"),
        ('{"n_sites": 2, "exchnage": []}', "'exchnage'", "Did you mean 'exchange'"),
        (text(format_version=3), "format_version", "newer"),
        ('{"J": [[0, 1], [0, 0]]}', "J, [0][1]", "symmetric"),
        (f"{text()}\n\n{text(n_sites=1)}\n", "line 3, exchange[0]", "out of range"),
        (f'{{"systems": [{text()}, {text(h="x")}]}}', "systems[1], field", "not a number"),
        (f'{{"systems": [{text()}], "field": 1}}', "'field'", "Move it"),
        (text()[:-3], "line 1, column", "not valid JSON"),
        ("n_sites: 2\nh: 1\nh: 2", "line 1", "given twice"),
        ("n_sites: !!python/object:os.getcwd 2", "line 1", "is not read"),
        ("", "", "empty"),
        (" \n\n", "", "empty"),
        ("# to do\n", "", "only comments"),
        ("[]", "", "empty"),
        ("{}", "", "no Hamiltonian"),
    ],
)
def test_bad_input_is_named_with_its_place(refusal, content, place, cause):
    message = refusal(content)
    assert place in message
    assert cause in message


def test_duplicates_are_counted_once_or_added_only_on_request(read, refusal):
    coupling = np.arange(9.0).reshape(3, 3)
    both_ways = text(exchange=[[0, 1, coupling.tolist()], [1, 0, coupling.T.tolist()]])
    assert "--duplicates once" in refusal(both_ways)
    np.testing.assert_array_equal(read(both_ways, duplicates="once").exchange, [coupling])
    np.testing.assert_array_equal(read(both_ways, duplicates="sum").exchange, [2 * coupling])
    assert "another value" in refusal(text(exchange=[[0, 1, 1], [1, 0, 2]]), duplicates="once")


def test_an_entry_has_options_of_its_own(tmp_path):
    (tmp_path / "twice.csv").write_text("i,j,J\n0,1,1\n1,0,1\n")
    entries = [{"file": str(tmp_path / "*.csv"), "duplicates": way} for way in ("once", "sum")]
    systems = load_systems(entries)
    assert [(s.tag, s.exchange[0, 0, 0]) for s in systems] == [("twice", 1), ("twice_2", 2)]
    with pytest.raises(HzlibError, match=r"systems\[0\].*Did you mean 'duplicates'"):
        load_systems([{"file": "twice.csv", "duplicate": "once"}])
    with pytest.raises(HzlibError, match="Did you mean 'twice.csv'"):
        load_systems([tmp_path / "twise.csv"])


def test_a_key_picks_a_system_by_its_tag(read, refusal):
    content = f"{text(tag='a')}\n{text(tag='b', offset=2)}"
    assert read(content, key="b").offset == 2
    assert "'a', 'b'" in refusal(content, key="c")


@needs_shared
def test_hamiltonzero_files_load_unchanged():
    systems = load_systems([SHARED / "systems" / "large"])
    assert sorted(system.n_sites for system in systems) == [256, 256, 1024, 1764, 2025, 8100]
    assert all("j_class" in system.metadata and not system.warnings for system in systems)


def test_the_first_version_of_the_format_still_opens():
    (system,) = load_systems([Path(__file__).parents[1] / "samples" / "native-1.json"])
    assert (system.nodes, system.sz, system.parameters) == (("a", "b"), 0, {"J": 2})
    assert lowest_energies(system)[0] == pytest.approx(system.reference.energy)


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".yaml"])
def test_writing_then_reading_is_the_identity(tmp_path, read, suffix):
    rng = np.random.default_rng(0)
    systems = [read(content) for content in FILES.values()]
    systems += load_systems(["chain:3,h=1,2", "square:2x2,periodic,J_disorder=1,seed=0,1"])
    for index in range(60):
        system = random_system(int(rng.integers(1, 7)), rng)
        mask = rng.random(system.exchange.shape) < 0.5 if index % 2 else np.eye(3)
        words = rng.permutation(WORDS).tolist()
        described = {
            "exchange": system.exchange * mask * 10.0 ** rng.integers(-200, 200),
            "nodes": (*words[: system.n_sites - 1], (1, "a")),
            "units": words[1],
            "metadata": {words[2]: [words[3], 1e-5, None, True], words[4]: {"n": 3}},
            "reference": Reference(rng.normal(), words[5], words[6]),
        }
        systems.append(dataclasses.replace(system, **described))
    systems = [dataclasses.replace(s, tag=f"{WORDS[k % 11]}{k}") for k, s in enumerate(systems)]
    write_native(systems, tmp_path / f"all{suffix}")
    for system, again in zip(systems, load_systems([tmp_path / f"all{suffix}"]), strict=True):
        assert again.fingerprint == system.fingerprint
        assert again.nodes == system.nodes
        assert to_native(again) == to_native(system)


def test_the_second_version_of_the_format_opens():
    (system,) = load_systems([Path(__file__).parents[1] / "samples" / "native-2.json"])
    assert (system.g[0, 0, 0], system.units) == (2.1, "meV")
    assert lowest_energies(system)[0] == pytest.approx(system.reference.energy)
