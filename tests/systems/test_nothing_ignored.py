"""What could change the Hamiltonian is applied or refused, and a refusal names the real cause."""

import json
import random
import re

import numpy as np
import pytest

import hzlib
from hzlib.errors import HzlibError
from tests.dense import dense_matrix
from tests.systems.examples import FILES, TB2J

CHAIN = "i,j,J\n0,1,1\n1,2,1\n2,3,1\n"
DIMER = {"n_sites": 2, "exchange": [[0, 1, 1.0]]}
OFFSETS = "i j da db dc Jij\n0 1 0 0 0 1.0\n1 2 0 0 0 1.0\n2 0 1 0 0 1.0\n"
TWICE_J = "i,j,2J (cm-1)\nCu1,Cu2,-300\n"
CR8 = {"n_sites": 8, "spin": "3/2", "units": "meV"}
CR8["exchange"] = [[k, (k + 1) % 8, 1.46] for k in range(8)]
RUSTWORKX = {"directed": False, "multigraph": True, "attrs": None}
RUSTWORKX["nodes"] = [{"id": k, "data": None} for k in range(3)]
RUSTWORKX["links"] = [
    {"source": k, "target": k + 1, "id": k, "data": {"weight": weight}}
    for k, weight in enumerate(["2.0", "-3.0"])
]
D3 = {"nodes": [{"name": name} for name in "abc"]}
D3["links"] = [{"source": k, "target": k + 1, "value": 2} for k in range(2)]


@pytest.fixture
def exact(run, tmp_path):
    def exact(content, *flags):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "input").write_text(text)
        status, output, errors = run("exact", "input", "--json", *flags)
        return json.loads(output)["energy"] if status == 0 else errors

    return exact


@pytest.mark.parametrize(
    ("content", "flags", "energy"),
    [
        (DIMER | {"spin": "3/2"}, "", -3.75),
        (DIMER, "--spin 3/2", -3.75),
        (CR8, "", -33.47786),
        (DIMER | {"periodic": True}, "--ignore periodic", -0.75),
        (CHAIN.replace("J\n", "J\n# convention: pauli\n"), "", -6.464102),
        ("# offset: 10\n" + CHAIN, "", 8.383975),
        ("i,j,J\nA,#1,1\n#1,#2,1\n#2,B,1\n", "", -1.616025),
        ("i,j,J (meV),hz (T)\nCu1,Cu2,1.0,\nCu1,,,5\nCu2,,,5\n", "", -0.75),
        ("i,j,J (K),Dz (meV)\nCu1,Cu2,11.6,0.1\n", "", -8.72895),
        (OFFSETS, "--size 2x1x1 --periodic x", -2.802776),
        (TWICE_J, "--convention -2J", -225),
        (TWICE_J, "--convention 2j", -75),
        (RUSTWORKX, "", -1.929449),
        (D3, "", -2),
        ('L = 4\nJ = 1.0\nmodel = "Spin"\nlattice = "chain"\n2Sz = 0\n', "", -2),
        ("i,j,J,distance\n0,1,1,2.5\n", "--ignore distance --ignore other", -0.75),
        ("i,j,J\na,b,J1\nb,c,-J2\n", "--coupling J1=2 --coupling J2=-2", -2),
    ],
)
def test_the_command_applies_what_a_file_says(exact, content, flags, energy):
    assert exact(content, *flags.split()) == pytest.approx(energy, abs=6e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (DIMER | {"periodic": True}, "'periodic' would have no effect"),
        (OFFSETS, "--size 2x2x2"),
        (TWICE_J, r"'2J \(cm-1\)'.*-2J.*-J.*2J"),
        (re.sub(r"(?s)Atoms:.*?Exchange:", "Exchange:", TB2J), "TB2J.*lacks.*Atoms"),
        ("[Dimension]=1\n[Sites]=2\n0.0\n1.0\n[Interactions]=1\nHB J 0 1\n", "not a known format"),
        ("ENCUT = 520\nISPIN = 2\n", "not a known format"),
        ("2\nwater\nH 0.0 0.0 0.0\nH 0.7 0.0 0.0\n", "not a known format"),
        ("0.1 0.5\n0.2 0.7\n", "not a known format"),
        ("Subject: a: b\n  text: [\n", "not a known format"),
        ("<?xml version='1.0'?><svg/>", "not a known format"),
        ("i,j,strength\n0,1,2\n", "'strength'.*Rename it to J"),
        (D3 | {"links": [{"source": 0, "target": 1, "strength": "2"}]}, "'strength'.*Rename"),
        ("i,j,J\n0,1,J1\n", "--coupling J1="),
    ],
)
def test_a_refusal_names_the_cause_and_no_remedy_that_loses_data(exact, content, cause):
    message = exact(content)
    assert re.search(cause, message)
    assert not re.search("default-weight|--format|Move the header|cut short", message)


@pytest.mark.parametrize(
    ("text", "native"),
    [
        (CHAIN + "# offset = 2", {"offset": 2}),
        (CHAIN.replace("1,2,1", "1,2,1  # spin: 1"), {"spin": 1}),
        ("# Sample: Cr4, spin: 3/2\n# the offset is 2\n" + CHAIN, {"spin": 1.5, "offset": 2}),
        ("# exported 12:30\n# fitted at T = 2 K\n" + CHAIN, {}),
        ("spin,3/2,\n" + CHAIN, {"spin": 1.5}),
        ("# S=1, h=0.5\n" + CHAIN, {"spin": 1, "field": 0.5}),
        ("# spin 1\n# single_ion: 0,5\n" + CHAIN, {"spin": 1, "single_ion": 0.5}),
        ("# units: K\n# H = 5 T\n# g: 2.1\n" + CHAIN, {"units": "K", "B": 5, "g": 2.1}),
        ("# field: 0.5, 0, 1\n" + CHAIN, {"field": [0.5, 0, 1]}),
        (CHAIN + "#\n" * 20_000 + "# sz: 1", {"sz": 1}),
        ("i,j,J,spin\n0,1,1,1\n1,2,1,1\n2,3,1,1", {"spin": 1}),
        ("i,j,J,S_i,S_j\n0,1,1,1,2\n1,2,1,2,1\n2,3,1,1,1/2", {"spin": [1, 2, 1, 0.5]}),
        ("i,j,J,spin\n0,1,1,\n1,2,1,\n2,3,1,\n2,,,3/2", {"spin": [0.5, 0.5, 1.5, 0.5]}),
        ("i,j,-J\n0,1,-1\n1,2,-1\n2,3,-1\n# convention: textbook", {}),
        (
            "i j J\n0 #1 1\n#1 #2 1 # a remark\n#2 z 1\n#0 z 7",
            {},
        ),
        (
            "# Spin-1/2 chain, H = J S.S\n# J: exchange\n# Date: 2024-05-01\n# sites: 4\n" + CHAIN,
            {},
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_table_says_what_the_native_format_does(read, text, native):
    bonds = {"n_sites": 4, "exchange": [[k, k + 1, 1] for k in range(3)]}
    assert read(text).fingerprint == read(json.dumps(bonds | native)).fingerprint


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# scale: 2\n" + CHAIN, "line 1: the directive 'scale'"),
        (CHAIN + "# convention: physics", "'physics' is not known"),
        ("# convention: pauli\n" + CHAIN + "# convention: textbook", "another convention"),
        ("# H = -2J S1.S2\n" + CHAIN, "--convention"),
        ("A spin-1 chain\n" + CHAIN, "spin"),
        ("# periodic: true\n" + CHAIN, "no effect"),
        ("# n_sites: 6\n" + CHAIN, "name 4 sites"),
        ("i,j,J\nA,B,1\n#1,B,1", "line 3: is '#1' a site"),
        ("i,j,J\n#a,b,1\nb,c,1", "line 2: is '#a' a site"),
        (CHAIN + "i,hz\n0,1", "line 5: this is a second header"),
        ("i,j,J,sign\n0,1,1,-", "'sign'"),
        (json.dumps(DIMER | {"model": "ising"}), "'model'"),
        ("i,j,J,type\n0,1,1,zz", "'type'"),
        ("i,j,J,unit\n0,1,1,K", "'unit'"),
        ("i,j,J,\n0,1,1,0.5", "no name"),
        ("i,j,J,dx,dy\n0,1,1,1,0", "j's cell, or the DM vector"),
        ("i,j,J/2\n0,1,1", "factor"),
        ("i,j,J,hz (T)\n0,1,1,\n0,,,1", "energies with a unit"),
        ("i,j,J (a.u.),Dz (meV)\n0,1,1,1", "cannot be converted"),
        ("# spin: 1\n" + FILES["gset.txt"], "directive 'spin'"),
        ("# convention: textbook\n" + FILES["operator.data"], "directive 'convention'"),
        (FILES["pairs.fcidump"].replace("MS2", "ECORE=2,MS2"), "'ECORE'"),
        ('{"paulis": [["ZZ", 1]], "constant": 2}', "'constant'"),
        ('{"offset": 2, "run": {"paulis": [["ZZ", 1]]}}', "'offset'"),
        (json.dumps({"systems": [DIMER], "defaults": {"spin": 1}}), "'defaults'"),
        (json.dumps(DIMER | {"boundary": "twisted"}), "'boundary'"),
        (json.dumps(DIMER | {"extra": "5 T"}), "'extra'"),
        (json.dumps(DIMER | {"spin": 1, "convention": "pauli"}), "Pauli matrices are for"),
        (FILES["graph.graphml"].replace('<edge source="2"', '<edge K="2" source="2"'), "'K'"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_not_applied_is_refused_by_name(refusal, text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize(
    "option", [{"spin": 1}, {"size": 2}, {"coupling": "J9=1"}, {"periodic": "x"}]
)
@pytest.mark.parametrize("name", FILES)
def test_an_option_changes_the_system_or_is_refused(read, name, option):
    clean = read(FILES[name])
    try:
        changed = read(FILES[name], **option)
    except HzlibError as error:
        assert next(iter(option)) in str(error)
    else:
        assert changed.fingerprint != clean.fingerprint or (name, option) == (
            "cell.yaml",
            {"spin": 1},
        )


def test_descriptions_pass_and_ignored_keys_are_kept_as_metadata(read):
    about = {"author": "A. N.", "seed": 3, "mu": 1, "remarks": "3", "made_with": "a script"}
    system = read(json.dumps(DIMER | about | {"metadata": {"B": 5}, "T": 4}), ignore=["t"])
    assert system.fingerprint == read(json.dumps(DIMER)).fingerprint
    assert (system.metadata, system.warnings) == (about | {"B": 5, "T": 4}, ())
    assert read("strength: &J 1.0\nn_sites: 2\n# field: 3\nexchange: [[0, 1, *J]]").fingerprint == (
        system.fingerprint
    )


NAMES = ["spin", "S", "offset", "constant", "field", "hx", "B", "D", "K", "J2", "delta", "scale"]
NAMES += ["temperature", "anisotropy", "twist", "size", "distance", "Lambda", "zeta_2", "cell_a"]


def with_number(text, name, number, rng):
    """The file with one more key, column or directive, wherever its format has room for one."""
    lines = text.splitlines()
    if text[0] in "{[":
        document = json.loads(text)
        inner = (
            (own for own in document.values() if isinstance(own, list)) if text[0] == "{" else ()
        )
        objects = [document, *(item for own in inner for item in own)]
        owner = rng.choice([own for own in objects if isinstance(own, dict)] or [None])
        if owner is None:
            return json.dumps({"paulis": document, name: number})
        owner[name] = number
        return json.dumps(document)
    if text[0] == "<":
        kind = rng.choice(["node", "edge", "graph"])
        key = f'<key id="n" for="{kind}" attr.name="{name}"><default>{number}</default></key>'
        return text.replace("<key ", key + "<key ", 1)
    if re.match(r"\w+ = ", text):
        return f"{text}{name} = {number}\n"
    if re.match(r"(n_sites|lattice|cell):", text):
        return f"{text}{name}: {number}\n"
    if re.match("i,|source", text) and rng.random() < 0.5:
        mark = "," if "," in text else " "
        return "\n".join([lines[0] + mark + name, *(f"{line}{mark}{number}" for line in lines[1:])])
    directive = f"# {name}{rng.choice([': ', '=', ' = '])}{number}"
    row = rng.randrange(len(lines))
    lines[row] += (
        rng.choice(["\n", "\n", "  "] if row and "#" not in lines[row] else ["\n"]) + directive
    )
    return "\n".join(lines)


@pytest.mark.parametrize("name", [*FILES, "exchange.out"])
def test_one_more_number_changes_the_hamiltonian_or_is_refused(read, name):
    text, options = (FILES[name], {}) if name in FILES else (TB2J, {"spin": 1, "size": 2})
    rng, clean = random.Random(name), read(text, **options).fingerprint
    for word in NAMES * 2:
        changed = with_number(text, word, rng.choice([2, 3, 1.5, -0.75]), rng)
        try:
            assert read(changed, **options).fingerprint != clean, changed
        except HzlibError:
            continue


def test_other_libraries_objects_are_inputs():
    pauli_op = pytest.importorskip("qiskit.quantum_info").SparsePauliOp
    operator = pauli_op.from_list([("ZXZ", 1.5), ("IYI", -0.5), ("XIX", 2)])
    for source in operator, operator.to_list(), operator.to_sparse_list():
        np.testing.assert_allclose(dense_matrix(hzlib.hamiltonian(source)), operator.to_matrix())
