"""The block-sparse kernels of every group, against dense matrices."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hzlib.network import environments
from hzlib.network.assembly import tree_operator
from hzlib.network.block_state import BlockTree, block_overlap, canonical, in_sector, plain
from hzlib.network.bonds import Allowance, split
from hzlib.network.correlations import Correlations
from hzlib.network.environments import Environments, expectation
from hzlib.network.schmidt import truncated
from hzlib.network.squares import squared
from hzlib.network.state import balanced_shape, chain_shape, written_out
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.backend import Noise
from hzlib.tensors.blocks import Fusion, space_of
from hzlib.tensors.groups import NONE, SU2, U1, Z2
from tests.dense import random_any_system, random_shape, sparse_matrix, spin_operators

SPINS = {"halves": [0.5] * 6, "mixed": [1, 0.5, 1.5, 0.5]}


def symmetric_system(group, spins, rng):
    """Every kind of term that the group allows, on all pairs."""
    if group is NONE:
        return replace(random_any_system(spins, rng), offset=0.0)
    n, draw = len(spins), rng.normal
    pairs = np.argwhere(np.triu(np.ones((n, n)), 1))
    exchange, field = draw(size=(len(pairs), 1, 1)) * np.eye(3), np.zeros((n, 3))
    sizes = {"biquadratic": 2, "chirality": 3, "dot_dot": 4} | ({"zzz": 3} if group is U1 else {})
    sizes |= {"xzy": 3, "xxxx": 4} if group is Z2 else {}
    terms = [[draw(), name, rng.permutation(n)[:size]] for name, size in sizes.items()]
    terms += [[0.3, "dot_dot", [0, 1, 1, 2]], [0.3, "dot_dot", [1, 2, 0, 1]]]
    if group is not SU2:
        field[:, 2], exchange[:, 2, 2], exchange[:, 0, 1] = (
            draw(size=n),
            *draw(size=(2, len(pairs))),
        )
        exchange[:, 1, 0] = -exchange[:, 0, 1] if group is U1 else draw(size=len(pairs))
    return Hamiltonian(n, pairs, exchange, field, spins=spins, terms=terms)


def random_state(group, spins, children, rng, place=1):
    """Two multiplets in each sector, and the total at this place from the smallest."""
    spaces, tensors = [space_of(group.site_sectors(round(2 * s) + 1)) for s in spins], []
    for left, right in children.tolist():
        fusion = Fusion(group, 2, spaces[left], spaces[right])
        spaces.append({sector: min(size, 2) for sector, size in fusion.space.items()})
        if len(tensors) == len(children) - 1:
            spaces[-1] = {sorted(fusion.space, key=abs)[: place + 1][-1]: 1}
        rows = {
            q: rng.normal(size=(m, fusion.space[q], 2)) @ [1, 1j] for q, m in spaces[-1].items()
        }
        tensors.append(fusion.tensor(rows))
    total = next(iter(spaces[-1]))
    return BlockTree(
        group, children, tuple(tensors), member=max(total - 2, total % 2) * (group is SU2)
    )


def vector_of(state):
    vector = written_out(state.dense()).ravel()
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("shape", ["chain", "balanced", "random, not fused"])
@pytest.mark.parametrize("spins", SPINS)
@pytest.mark.parametrize("group", [NONE, Z2, U1, SU2], ids=str)
def test_the_energy_at_every_centre_is_the_dense_one(monkeypatch, group, spins, shape):
    rng, spins = np.random.default_rng(0), SPINS[spins]
    system, order = symmetric_system(group, spins, rng), rng.permutation(len(spins))
    shapes = {"chain": chain_shape(order), "balanced": balanced_shape(order)}
    if shape not in shapes:
        monkeypatch.setattr(environments, "_MOST_FUSED_ROWS", -1)
    children = shapes.get(shape, random_shape(len(spins), rng))
    state, operator = (
        random_state(group, spins, children, rng),
        tree_operator(system, group, children),
    )
    vector = vector_of(state)
    image = sparse_matrix(system) @ vector - system.offset * vector
    energy = np.vdot(vector, image).real
    assert expectation(operator, state) == pytest.approx(energy, abs=1e-11)

    centred = Environments(operator, state)
    for target in centred.topology.round_trip(centred.centre, lambda *_: True):
        local = centred.local(centred.leg_to(target))
        centre = local.flattened(centred.tensors[centred.centre])
        assert np.vdot(centre, local(centre)) == pytest.approx(energy, abs=1e-10)
        unit = np.eye(len(centre), dtype=complex)[-1]
        assert local.diagonal()[-1] == pytest.approx(local(unit)[-1].real, abs=1e-10)
        parts = split(local, local.matrices(centre), Allowance(12), Noise(rng))
        if parts.discarded_weight > 1e-13:
            parts = split(local, local.matrices(centre), Allowance(99), Noise(rng))
        centred.detach(local, parts.basis)
        images = centred.bond_operator(target)(parts.bond)
        on_bond = sum(np.vdot(parts.bond[q], images[q]) for q in parts.bond)
        assert on_bond == pytest.approx(energy, abs=1e-10)
        centred.absorb(target, parts.bond)
    assert abs(np.vdot(vector_of(centred.state()), vector)) == pytest.approx(1)


@pytest.mark.parametrize("shape", [chain_shape, balanced_shape])
@pytest.mark.parametrize("group", [NONE, Z2, U1, SU2], ids=str)
def test_dropped_environments_are_contracted_again(monkeypatch, group, shape):
    monkeypatch.setattr(environments, "_MOST_BYTES", 0)
    rng, spins, children = np.random.default_rng(4), [0.5] * 10, shape(range(10))
    system, state = symmetric_system(group, spins, rng), random_state(group, spins, children, rng)
    vector = vector_of(state)
    energy = np.vdot(vector, sparse_matrix(system) @ vector).real - system.offset
    centred = Environments(tree_operator(system, group, children), state)
    for _ in range(2):
        assert any(not one.blocks for one in centred._edges.values())
        for target in centred.topology.round_trip(centred.centre, lambda *_: True):
            assert centred.expectation() == pytest.approx(energy, abs=1e-10)
            local = centred.local(centred.leg_to(target))
            matrices = local.matrices(local.flattened(centred.tensors[centred.centre]))
            parts = split(local, matrices, Allowance(99), Noise(rng))
            centred.detach(local, parts.basis)
            centred.absorb(target, parts.bond)


@pytest.mark.parametrize("group", [Z2, U1, SU2], ids=str)
def test_overlaps_and_conversions_keep_the_dense_vector(group):
    rng, spins = np.random.default_rng(1), SPINS["mixed"]
    children = random_shape(len(spins), rng)
    bra, ket = (canonical(random_state(group, spins, children, rng)) for _ in range(2))
    assert block_overlap(bra, ket) == pytest.approx(np.vdot(vector_of(bra), vector_of(ket)))
    labels = (U1, ket.member) if group is SU2 else (group, ket.total)
    again = in_sector(plain(ket.dense()), *labels)
    assert abs(np.vdot(vector_of(again), vector_of(ket))) == pytest.approx(1)


@pytest.mark.parametrize("shape", [chain_shape, balanced_shape])
@pytest.mark.parametrize("group", [NONE, Z2, U1, SU2], ids=str)
def test_the_squared_operator_gives_the_dense_second_moment(group, shape):
    rng, spins = np.random.default_rng(2), [0.5, 1, 0.5, 1.5, 0.5]
    system, children = symmetric_system(group, spins, rng), shape(range(5))
    system = replace(system, terms=[[0.7, "chirality", [0, 2, 3]]])
    state = random_state(group, spins, children, rng)
    image = sparse_matrix(system) @ vector_of(state) - system.offset * vector_of(state)
    moment = expectation(squared(tree_operator(system, group, children)), state)
    assert moment == pytest.approx(np.vdot(image, image).real, rel=1e-12)


@pytest.mark.parametrize("total", [0, 1])
@pytest.mark.parametrize("group", [NONE, Z2, U1, SU2], ids=str)
def test_measurements_in_a_turned_frame_are_the_dense_ones(group, total):
    rng, spins = np.random.default_rng(3), [1, 0.5, 1.5, 0.5, 0.5, 1]
    state = random_state(group, spins, random_shape(6, rng), rng, total)
    state = replace(state, rotation=Rotation.random(rng=rng).as_matrix())
    vector, measured = vector_of(state), Correlations(state)
    images = np.array([[one @ vector for one in site] for site in spin_operators(spins)])
    dense = np.einsum("iax,jbx->ijab", images.conj(), images).real
    assert np.allclose(measured.spins(), (images @ vector.conj()).real, atol=1e-12)
    pairs = rng.integers(6, size=(20, 2))
    assert np.allclose(measured.pairs(pairs), dense[*pairs.T], atol=1e-12)
    weights = rng.normal(size=(2, 6))
    squares = np.einsum("ni,nj,ijaa->na", weights, weights, dense)
    assert np.allclose(measured.collective_squares(weights), squares, atol=1e-12)

    shaped = vector.reshape([round(2 * spin) + 1 for spin in spins])
    factors = {site: rng.normal(size=(shaped.shape[site],) * 2) for site in (0, 2, 3)}
    image = np.einsum("xa,yc,zd,abcdef->xbyzef", *factors.values(), shaped)
    assert measured.product(factors) == pytest.approx(np.vdot(shaped, image))
    first = np.moveaxis(shaped, state.children[0], (0, 1))
    values = np.linalg.svd(first.reshape(first.shape[0] * first.shape[1], -1))[1] ** 2
    assert measured.entropies()[1, 6] == pytest.approx(-np.log(values @ values))


@pytest.mark.parametrize("group", [NONE, U1, SU2], ids=str)
def test_truncation_loses_no_more_than_the_weight_that_it_reports(group):
    state = random_state(group, [0.5] * 10, balanced_shape(range(10)), np.random.default_rng(4), 0)
    cut, lost = truncated(state, state.bond_dimension // 2)
    assert cut.bond_dimension < state.bond_dimension
    assert 1e-9 < 1 - abs(np.vdot(vector_of(cut), vector_of(state))) ** 2 <= lost + 1e-12
