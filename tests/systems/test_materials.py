"""Units, conventions, and the files of TB2J, HPhi and XDiag."""

import json

import numpy as np
import pytest

import hzlib
from hzlib.ed.exact import lowest_energies
from hzlib.systems import units
from hzlib.systems.load import rebuilt
from tests.dense import SHARED, dense_matrix, needs_shared, terms_matrix
from tests.systems.examples import TB2J
from tests.systems.test_cells import same_up_to_labels, spectrum

# 1 meV in each unit, from the CODATA tables.
ONE_MEV = {"meV": 1, "eV": 1e-3, "K": 11.60451812, "cm-1": 8.065543937}
ONE_MEV |= {"GHz": 241.7989242, "MHz": 241798.9242}
FACTORS = {"textbook": 1, "-J": -1, "2J": 2, "-2J": -2}


def test_a_free_spin_splits_by_the_bohr_magneton():
    for source in {"n_sites": 1}, {"lattice": "chain", "size": 1}:
        low, high = spectrum(hzlib.hamiltonian(source, units="meV", g=2, B=1))
        assert high - low == pytest.approx(0.115768, abs=5e-7)
    assert units.kelvin("cm⁻¹") == pytest.approx(0.6950348)
    assert units.kelvin("J") is None


def test_a_g_tensor_stands_between_the_field_and_the_spin():
    g = np.arange(9.0).reshape(3, 3)
    system = hzlib.hamiltonian(n_sites=2, units="K", B=[1, 0, 0], g=[g, 2], field=0.5)
    expected = 0.67171381563 * np.array([g[0], [2, 0, 0]]) + [0, 0, 0.5]
    np.testing.assert_allclose(system.field, expected)
    spec = hzlib.hamiltonian("chain:4,units=K,Bx=1,h=0.5", g=g, spin=[1, 1, 0.5, 1])
    np.testing.assert_allclose(rebuilt(spec, {}).field, [expected[0]] * 4)
    assert spec.spins.tolist() == [1, 1, 0.5, 1]


@pytest.mark.parametrize("convention", FACTORS)
@pytest.mark.parametrize("unit", ONE_MEV)
def test_one_material_in_each_unit_and_convention_gives_one_result(read, unit, convention):
    rows = [[1.5, "dot", [0, 1]], [0.2, "zz", [0, 0]], [0.2, "zz", [1, 1]]]
    rows += [[2.1 * 3 * 0.05788381806, "x", [site]] for site in (0, 1)]
    expected = terms_matrix([1, 1], rows).toarray() * ONE_MEV[unit]
    j, d = 1.5 * ONE_MEV[unit] / FACTORS[convention], 0.2 * ONE_MEV[unit]
    keys = {"spin": 1, "single_ion": d, "g": 2.1, "units": unit}
    texts = [
        json.dumps(keys | {"n_sites": 2, "exchange": [[0, 1, j]], "B": [3, 0, 0]}),
        json.dumps(keys | {"lattice": "chain", "size": 2, "J": j, "Bx": 3}),
        f"# spin: 1\n# g: 2.1\ni,j,J ({unit}),single_ion [meV],Bx\n0,1,{j},,\n0,,,0.2,3\n1,,,0.2,3",
        f"i;j;J;hx\n;;{unit};mT\n0;1;{j};\n0;;;3000\n1;;;3000\n# S=1 g=2.1\n# single_ion: 0.2 meV",
    ]
    for text in texts:
        system = read(text, convention=convention)
        np.testing.assert_allclose(dense_matrix(system), expected, rtol=1e-8, atol=1e-9 * d)
        assert system.units == unit


def test_inspect_writes_out_each_factor(run, tmp_path):
    text = "# spin: 1\n# B: 2 T\ni,j,2J (cm-1),Dz (K),single_ion (cm-1)\n0,1,-3,1,\n0,,,,0.5"
    (tmp_path / "dimer.csv").write_text(text)
    output = run("inspect", "dimer.csv", "--convention", "-2J")[1]
    for part in "1 on every site", "A[0] =", "by -2", "2 times J", "by 0.69503", "μ_B = 0.46686":
        assert part in output


def test_tb2j_is_its_classical_energy_for_unit_vectors(read):
    system = read(TB2J, spin="Fe=1,Cu=1/2", size="2x1x1", periodic="x")
    assert (system.spins.tolist(), system.units) == ([1, 0.5] * 2, "meV")
    e = np.random.default_rng(0).normal(size=(4, 3))
    anisotropy = np.array([[0.1, 0, 0.2], [0, 0, 0], [0.2, 0, 0.001]])
    expected = 0
    for i, j, k in (0, 1, 2), (2, 3, 0):
        bond = -2 * e[i] @ e[j] + e[i] @ anisotropy @ e[j] + 0.3 * np.cross(e[i], e[j])[2]
        expected -= 2 * (bond + 0.5 * e[j] @ e[k])
    first, second = (system.spins[:, None] * e)[system.pairs.T]
    assert np.einsum("ba,bac,bc", first, system.exchange, second) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("", "", {"spin": None}, "spin of Fe1, Cu1"),
        ("", "", {"size": None}, "--size 2x2x2"),
        ("", "", {"spin": "Fe=1"}, "no spin for Cu"),
        ("", "", {"size": 100}, "2,000,000 sites are more than the limit"),
        ("Jprime", "J_ring", {}, "line 24: the entry 'J_ring'"),
        (" [ 0.2 -0.   0.001]]\n", "", {}, "6 numbers, not 9"),
        ("Exchange:\n", "Single Ion Anisotropy:\nFe1 0 0 0.4\nExchange:\n", {}, "Single Ion"),
    ],
)
def test_what_tb2j_leaves_open_is_asked_for(refusal, old, new, options, message):
    assert message in refusal(TB2J.replace(old, new), **{"spin": 1, "size": 2} | options)


@needs_shared
def test_tb2js_own_files():
    system = hzlib.hamiltonian(SHARED / "formats/tb2j/SrMnO3.out", spin="3/2", size="2x2x2")
    assert lowest_energies(system)[0] == pytest.approx(-219.471043, abs=1e-6)
    system = hzlib.hamiltonian(SHARED / "formats/tb2j/CrI3.out", spin="3/2", size="2x2x1")
    i, j = sorted(system.nodes.index(name) for name in ("Cr1(1,0,0)", "Cr2(0,0,0)"))
    (matrix,) = system.exchange[(system.pairs == [i, j]).all(axis=1)]
    np.testing.assert_allclose(matrix[0], -2 / 2.25 * np.array([0.4076 - 0.278, -0.014, -0.096]))
    assert not system.warnings


def stdface(lattice, rest, model="SpinGC"):
    return f'// a remark\nmodel = "{model}"\nmethod = "CG"\nlattice = "{lattice}"\n' + "\n".join(
        rest.split()
    )


@pytest.mark.parametrize(
    ("lattice", "keywords", "spec"),
    [
        ("Chain Lattice", "L=8 J=1 J'=2 J''=3", "chain:8,J2=2,J3=3"),
        ("square", "W=5 L=5 J=1 J'=2 J''=3", "square:5,J2=2,J3=3"),
        (
            "triangular",
            "a0W=4 a0L=1 a1W=-1 a1L=5 J=1 J'=2 J''=3",
            "triangular:cluster=4,1,-1,5,J2=2,J3=3",
        ),
        ("honeycomb", "W=3 L=3 J=1 J'=2 J''=3", "honeycomb:3,J2=2,J3=3"),
        ("honeycomb", "W=2 L=2 J0x=1 J1y=2 J2z=3", "honeycomb:2,kitaev,Kx=1,Ky=2,Kz=3"),
        ("kagome", "W=3 L=3 J=1 J'=2", "kagome:3,J2=2"),
        ("ladder", "W=3 L=4 J0=2 J1=1 J2=3 J2'=3", "ladder:4,legs=3,J_rung=2,J2=3"),
        ("cubic", "W=3 L=3 Height=3 J=1 J'=2 J''=3", "cubic:3,J2=2,J3=3"),
        ("pyrochlore", "W=2 L=2 Height=2 J=1", "pyrochlore:2"),
    ],
)
def test_hphis_lattices_are_ours(read, lattice, keywords, spec):
    assert same_up_to_labels(
        read(stdface(lattice, keywords)), hzlib.hamiltonian(spec + ",periodic")
    )


def test_hphis_fields_have_a_minus_sign(read):
    system = read(stdface("chain", "L=3 2S=2 Jxy=1 h=0.1 Gamma=0.2 Gamma_y=0.3 D=0.4"))
    rows = [[1, "xy", [k, (k + 1) % 3]] for k in range(3)] + [[0.4, "zz", [k, k]] for k in range(3)]
    rows += [[-c, a, [k]] for k in range(3) for c, a in [(0.1, "z"), (0.2, "x"), (0.3, "y")]]
    np.testing.assert_allclose(
        dense_matrix(system), terms_matrix([1] * 3, rows).toarray(), atol=1e-14
    )
    assert read(stdface("chain", "L=4 J=1 2Sz=2", "Spin")).sz == 1


def test_xdiags_types_are_their_formulas(read):
    text = """Coordinates = [[0, 0], [1, 0], [0, 1], [1, 1]]
    [H]
    Interactions = [
      ['J', 'SdotS', 0, 1], ['J', 'SdotS', 1, 0], [2, 'SzSz', 1, 2], [3, 'Exchange', 2, 0],
      [[0, 4], 'ExchangeAsym', 0, 1], ['C', 'ScalarChirality', 0, 1, 2], [6, 'GAMMAX', 1, 2],
      [7, 'S+', 0], [7, 'S-', 0], [8, 'TotalSz'], [9, 'Id'],
    ]
    Params = {J = 0.5, C = 1}
    """
    rows = [[1, "dot", [0, 1]], [2, "zz", [1, 2]], [3, "xx", [0, 2]], [3, "yy", [0, 2]]]
    rows += [[2j, "+-", [0, 1]], [-2j, "-+", [0, 1]], [5, "chirality", [0, 1, 2]], [14, "x", [0]]]
    rows += [[6, "yz", [1, 2]], [6, "zy", [1, 2]], *([8, "z", [k]] for k in range(4))]
    expected = terms_matrix([0.5] * 4, rows).toarray() + 9 * np.eye(16)
    np.testing.assert_allclose(dense_matrix(read(text, coupling={"C": 5})), expected, atol=1e-13)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (stdface("chain", "L=4 t=1", "Hubbard"), {}, "model 'Hubbard' is not supported"),
        (stdface("wannier90", "W=4"), {}, "lattice 'wannier90' is not supported"),
        (stdface("chain", "L=4 J=1 phase0=180"), {}, "line 7: the keyword 'phase0'"),
        (stdface("chain", "L=4 J1=1"), {}, "the keyword 'J1'"),
        (stdface("square", "L=4 W=4 J=1 J0=2"), {}, "J and J0 are both given"),
        (stdface("square", "L=4000 W=4000 J=1"), {}, "more than the limit"),
        (stdface("chain", "L=4 J=1", "Spin"), {}, "needs 2Sz"),
        ("Interactions = [['T', 'Hop', 0, 1]]", {"coupling": "T=1"}, "type 'Hop' is not supported"),
        ("Interactions = [['J1', 'SdotS', 0, 1]]", {}, "--coupling J1=1"),
        ("Interactions = [['J1', 'SdotS', 0, 1]]", {"coupling": "j1=1"}, "Did you mean 'J1'"),
        ("Interactions = [[[1, 1], 'Exchange', 0, 1]]", {}, "XDiag 0.5"),
        ("Interactions = [[1, 'S+', 0]]", {}, "not Hermitian"),
        ("Interactions = [[1, 'Sz', 10000000]]", {}, "more than the limit"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_a_reader_does_not_support_is_refused_by_name(refusal, text, options, message):
    assert message in refusal(text, **options)
