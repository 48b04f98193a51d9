"""Qiskit, OpenFermion and dimod, against those libraries' own matrices and energies."""

import io
import itertools
import json

import h5py
import numpy as np
import pytest

from hzlib.ed.exact import lowest_energies
from tests.dense import SHARED, dense_matrix, needs_shared

FORMATS = SHARED / "formats"


def random_terms(n_qubits):
    """(letters, qubits, coefficient), with repeats, in both directions, and with the identity."""
    rng = np.random.default_rng(0)
    return [
        ("".join(rng.choice(list("XYZ"), k)), rng.permutation(n_qubits)[:k].tolist(), rng.normal())
        for k in [0, 0, *rng.integers(1, 5, 60)]
    ]


def hdf5(**datasets):
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        for name, value in datasets.items():
            file[name.replace("__", "/")] = value
    return buffer.getvalue()


@needs_shared
@pytest.mark.parametrize(
    ("name", "key", "energy"),
    [
        ("graph_2layers_0seed.json", None, -11),
        ("h006_chain_001_25.json", "paired_hamiltonian", -3.0113701477),
        ("h2.fcidump", None, -1.1373060358),
    ],
)
def test_other_tools_files_give_their_known_energies(read, name, key, energy):
    system = read((FORMATS / name).read_bytes(), key=key)
    assert lowest_energies(system)[0] == pytest.approx(energy, abs=1e-9)


@needs_shared
def test_a_molecule_with_four_body_terms_has_openfermions_own_matrix(read):
    openfermion = pytest.importorskip("openfermion")
    text = (FORMATS / "H2_JW_occfirst.data").read_text()
    expected = openfermion.get_sparse_operator(openfermion.QubitOperator(text.partition(":")[2]))
    np.testing.assert_allclose(dense_matrix(read(text)), expected.toarray(), atol=1e-12)


@needs_shared
def test_a_file_with_two_operators_asks_which(refusal):
    two_kinds = refusal((FORMATS / "h006_chain_001_25.json").read_bytes())
    assert "'paired_hamiltonian', 'jordan_wigner_hamiltonian'. Pick one with --key" in two_kinds


def test_each_export_of_a_qiskit_operator_gives_its_matrix(read):
    pauli_op = pytest.importorskip("qiskit.quantum_info").SparsePauliOp
    operator = pauli_op.from_sparse_list(random_terms(4), 4)
    exports = [
        json.dumps(operator.to_list(), default=str),
        json.dumps(operator.to_list(), default=lambda c: [c.real, c.imag]),
        json.dumps(operator.to_sparse_list(), default=lambda c: c.real),
        json.dumps(random_terms(4)),
        json.dumps({label: c.real for label, c in operator.simplify().to_list()}),
        json.dumps(
            {"paulis": [{"label": label, "coeff": c} for label, c in operator.to_list()]},
            default=lambda c: {"real": c.real, "imag": c.imag},
        ),
    ]
    # Qiskit's qubit 0 is the fastest index of its matrix, and our site 0 is the slowest.
    expected = operator.to_matrix().reshape([2] * 8).transpose(3, 2, 1, 0, 7, 6, 5, 4)
    for export in exports:
        np.testing.assert_allclose(dense_matrix(read(export)), expected.reshape(16, 16), atol=1e-12)


def test_an_openfermion_operator_gives_its_matrix_as_text_and_in_hdf5(read):
    openfermion = pytest.importorskip("openfermion")
    operator = openfermion.QubitOperator()
    for index, (letters, qubits, c) in enumerate(random_terms(4)):
        factors = tuple(zip(qubits, letters, strict=True))
        operator += openfermion.QubitOperator(factors, complex(c) if index % 2 else c)
    expected = openfermion.get_sparse_operator(operator).toarray()
    text = str(operator)
    for content in text, f"QubitOperator:\n{text}", text.replace("\n", " "), hdf5(ham=text):
        np.testing.assert_allclose(dense_matrix(read(content)), expected, atol=1e-12)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_a_dimod_model_gives_the_energy_of_every_assignment(read, vartype):
    dimod = pytest.importorskip("dimod")
    coo = pytest.importorskip("dimod.serialization.coo")
    rng = np.random.default_rng(0)
    labels = [2, 5, 10, 11]
    quadratic = {pair: round(rng.normal(), 3) for pair in [(10, 2), (5, 11), (2, 5), (11, 10)]}
    model = dimod.BQM({10: 0.5, 2: -1.25, 11: 1e-3}, quadratic, 0.75, vartype)
    down = -1 if vartype == "SPIN" else 0
    expected = model.energies((list(itertools.product([1, down], repeat=4)), labels))
    named = model.relabel_variables({k: ("site", k) for k in labels}, inplace=False)
    for system, offset in [
        (read(json.dumps(model.to_serializable())), 0),
        (read(json.dumps(named.to_serializable())), 0),
        (read(coo.dumps(model, vartype_header=True)), 0.75),
        (read("# offset=0.75\n" + coo.dumps(model, vartype_header=True)), 0),
        (read(coo.dumps(model), format=f"dimod-{vartype.lower()}"), 0.75),
    ]:
        assert system.nodes in (tuple(labels), tuple(("site", k) for k in labels))
        np.testing.assert_allclose(dense_matrix(system), np.diag(expected - offset), atol=1e-12)


def test_repeated_keys_add_and_what_stands_beside_the_terms_is_kept(read):
    assert read('{"ZZ": 1, "ZZ": 2}').exchange[0, 2, 2] == 12
    system = read('{"run": {"num_qubits": 5, "offset": 2, "op": [["Z", [1], 1], ["", [], 1]]}}')
    assert (system.n_sites, system.offset) == (5, 3)


def test_signs_and_missing_coefficients_of_openfermion_text(read):
    system = read("[Z0] - [Z1] - (2+0j) [Z2] + -3 [Z3] - 4 * [Z4] + (1+1e-17j) [Z5]")
    np.testing.assert_array_equal(system.field[:, 2], [2, -2, -4, -6, -8, 2])


def test_a_hamlib_file_needs_a_key_only_if_it_holds_several(read, refusal):
    content = hdf5(chain__ham_a="1 [Z0]", chain__ham_b="2 [Z0]", grid=np.arange(4), note="hello")
    assert "--key" in refusal(content)
    assert read(content, key="ham_b").field[0, 2] == 4
    assert read(content, key="/chain/ham_a").tag == "chain/ham_a"
    assert "not OpenFermion text" in refusal(content, key="note")
    assert "damaged" in refusal(content[:900])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[["IZZ", 1], ["XYZ", "1j"]]', "term 2, 'XYZ': the coefficient 0+1j is complex"),
        ('{"II": 1e15, "XY": "1+0.5j"}', "term 2, 'XY': the coefficient 1+0.5j is complex"),
        ('[["ZZ", 1], ["Z", 1]]', "term 2, 'Z': this has 1 letters for 2 qubits"),
        ('[["ZZ", 1], ["ZQ", 1]]', "term 2, 'ZQ': a Pauli string has only"),
        ('[["ZZ", NaN]]', "term 1, 'ZZ': nan is not a finite"),
        ('[["ZX", [1, 1], 1]]', "qubit 1 occurs twice"),
        ('[["ZX", [1, -1], 1]]', "qubit -1 is out of range"),
        ("1 [Z0] +\n0.5j [X0 Y1]", "line 2, term [X0 Y1]: the coefficient 0+0.5j is complex"),
        ("1 [Z0] +\n1 5 [X0]", "line 2, term [X0]: '1 5' is not a number"),
        ("1 [Z0] +\n2 [X0] +\n", "line 2: '+' is not a term"),
        ("1 [Z0] +\n2 [X0", "line 2: '+\\n2 [X0' is not a term"),
        ("1 [Q0] +\n2 [X0]", "line 1: this is not a term"),
        ("FermionOperator:\n1 [0^ 1]", "line 2, term [0^ 1]: this is a fermionic operator"),
        ("# vartype=SPIN\n0 1 1\n1 0 1", "line 3: sites 1 and 0 are already coupled on line 2"),
        ("# vartype=SPIN\n0 0 1\n0 0 1", "line 3: variable 0 already has a linear bias"),
        ("# vartype=SPIN\n0 1 2 1", "line 2: '0 1 2 1' is not a row `i j bias`"),
        ("# vartype=INTEGER\n0 1 1", "line 1: 'INTEGER' is not known"),
    ],
)
def test_a_term_that_cannot_be_solved_is_refused_by_name(refusal, text, message):
    assert message in refusal(text)
