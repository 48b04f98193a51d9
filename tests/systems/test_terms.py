"""Higher spins, single-ion terms and many-site terms, against dense matrices."""

import dataclasses
import json

import numpy as np
import pytest
from scipy.sparse.linalg import eigsh
from scipy.spatial.transform import Rotation

from hzlib.errors import HzlibError
from hzlib.systems.automorphisms import site_permutations
from hzlib.systems.formats.native import from_native, to_native
from hzlib.systems.load import load_systems
from hzlib.systems.spin import Site
from tests.dense import (
    SHARED,
    dense_matrix,
    needs_shared,
    random_any_system,
    sparse_matrix,
    spin_matrices,
    terms_matrix,
)

SPINS = [1, 0.5, 1.5, 0.5]


def of_terms(rows, spins=SPINS):
    return from_native({"n_sites": len(spins), "spin": spins, "terms": rows})


@pytest.mark.parametrize("spin", [0.5, 1, 2.5, 8])
def test_a_site_has_the_textbook_operators_and_orthogonal_multipoles(spin):
    site = Site(spin)
    assert np.allclose(site.operators, spin_matrices(spin))
    basis = site.multipoles(4)[1:]
    gram = np.einsum("kab,lba->kl", basis, basis)
    assert np.allclose(gram, gram[0, 0] * np.eye((min(4, site.dimension - 1) + 1) ** 2 - 1))


@pytest.mark.parametrize("seed", range(12))
def test_folding_random_rows_keeps_their_matrix(seed):
    rng, rows = np.random.default_rng(seed), []
    for length in rng.integers(1, 5, 6):
        name, sites = "".join(rng.choice(list("xyz+-"), length)), rng.integers(4, size=length)
        weight = complex(*rng.normal(size=2))
        adjoint = name[::-1].translate(str.maketrans("+-", "-+"))
        rows += [[weight, name, sites], [weight.conjugate(), adjoint, sites[::-1]]]
    rows += [[0.3, "dot", [2, 2]], [0.7, "biquadratic", [1, 3]], [0.2, "biquadratic", [0, 1]]]
    system = of_terms(rows)
    assert all(term.degree > 2 for term in system.terms)
    assert np.allclose(dense_matrix(system), terms_matrix(SPINS, rows).toarray())


def test_terms_that_are_pairs_on_spins_half_give_the_same_system():
    rows = [[1, "dot", [0, 1]], [1, "+-", [2, 1]], [1, "-+", [2, 1]], [0.5, "z", [0]]]
    plain = {"n_sites": 3, "exchange": [[0, 1, 1], [1, 2, [2, 2, 0]]]}
    plain["field"] = [[0, 0, 0.5], [0, 0, 0], [0, 0, 0]]
    assert of_terms(rows, [0.5] * 3).fingerprint == from_native(plain).fingerprint
    assert from_native(plain | {"single_ion": 2}).offset == 1.5


def test_relabelling_rotating_and_normalising_keep_the_spectrum():
    rng = np.random.default_rng(0)
    system = random_any_system(SPINS, rng)
    levels = np.linalg.eigvalsh(dense_matrix(system))
    frames = Rotation.random(4, rng).as_matrix()
    for other in system.relabelled([2, 0, 3, 1]), system.rotated(frames):
        assert np.allclose(np.linalg.eigvalsh(dense_matrix(other)), levels)
        assert other.scale == pytest.approx(system.scale)
        assert other.fingerprint != system.fingerprint
    small = np.linalg.eigvalsh(dense_matrix(system.normalised()))
    assert np.allclose(small * system.scale + system.offset, levels)
    assert from_native(json.loads(json.dumps(to_native(system)))).fingerprint == system.fingerprint


@pytest.mark.parametrize(
    ("rows", "conserved"),
    [
        ([[1, "chirality", [0, 1, 2]], [1, "biquadratic", [0, 2]], [2, "zz", [0, 0]]], True),
        ([[1, "xzx", [0, 1, 2]], [1, "yzy", [0, 1, 2]]], True),
        ([[1, "++--", [0, 0, 2, 2]], [1, "--++", [0, 0, 2, 2]]], True),
        ([[1, "xzx", [0, 1, 2]]], False),
        ([[1, "xx", [0, 0]]], False),
    ],
)
def test_conservation_of_sz_is_found_for_the_sum(rows, conserved):
    assert of_terms(rows).conserves_sz == conserved


@pytest.mark.parametrize(
    ("keys", "order"),
    [
        ({}, 12),
        ({"spin": [1, 0.5] * 3}, 6),
        ({"spin": 1, "single_ion": [[0, 1]]}, 2),
        ({"terms": [[1, "chirality", [k, (k + 1) % 6, (k + 2) % 6]] for k in range(6)]}, 6),
        ({"terms": [[1, "dot_dot", [0, 1, 4, 3]]]}, 4),
    ],
)
def test_automorphisms_keep_spins_and_terms(keys, order):
    system = from_native({"n_sites": 6, "exchange": [[k, (k + 1) % 6, 1] for k in range(6)]} | keys)
    group = site_permutations(system, 100)
    assert len(group) == order
    for element in group:
        assert abs(sparse_matrix(system.relabelled(element)) - sparse_matrix(system)).max() < 1e-12


def test_sectors_follow_the_spins():
    system = of_terms([[1, "dot", [0, 2]]])
    assert dataclasses.replace(system, sz=3.5).sz == 3.5
    with pytest.raises(HzlibError, match="no state with sz = 1"):
        system.in_sector(1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"terms": [[1, "+-", [0, 1]]]}, "not Hermitian"),
        ({"terms": [[1, "dot_dot", [0, 1, 1, 2]]]}, "not Hermitian"),
        ({"terms": [[1, "chiralty", [0, 1, 2]]]}, "Did you mean 'chirality'"),
        ({"terms": [[1, "xx", [0, 1, 2]]]}, "acts on 2 sites"),
        ({"terms": [[1, "x", [3]]]}, "out of range"),
        ({"field": 1, "spin": 0.7}, "not a spin"),
        ({"field": 1, "spin": [1, 1]}, "one for each"),
        ({"spin": 1, "single_ion": [[0, [[0, 1, 0], [0, 0, 0], [0, 0, 0]]]]}, "not symmetric"),
    ],
)
def test_bad_parts_are_refused(keys, message):
    with pytest.raises(HzlibError, match=message):
        from_native({"n_sites": 3} | keys)


@needs_shared
def test_shared_systems_of_any_spin_have_their_energies():
    systems = load_systems([SHARED / "systems/any_spin.jsonl"])
    small = [system for system in systems if np.prod(2 * system.spins + 1) < 5000]
    assert len(systems) == 13 and len(small) >= 5
    for system in small:
        energy = eigsh(sparse_matrix(system), 1, which="SA", tol=1e-11)[0][0]
        if system.tag == "mixed_anisotropic":
            # Its listed −9.38 cannot be the lowest level: a product state has this energy.
            assert energy < -11.9799
        else:
            assert energy == pytest.approx(system.reference.energy, abs=1e-8)
