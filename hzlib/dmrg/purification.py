"""Thermal states as matrix product states (Feiguin and White, Phys. Rev. B 72, 220401).

Each site has an ancilla that H leaves alone, and with which it starts maximally entangled. Then
e^(−βH/2) makes of it a state whose sites are at the temperature 1/β.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from hzlib.clock import Clock
from hzlib.dmrg.tdvp import TDVP, Accuracy
from hzlib.network.assembly import spin_channels, tree_operator
from hzlib.network.block_state import BlockTree
from hzlib.network.environments import LocalOperator, expectation
from hzlib.network.squares import squared
from hzlib.network.state import Children, chain_shape
from hzlib.network.topology import Topology
from hzlib.network.tree_operator import Channels, Coupling, TreeOperator
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tensors.blocks import BlockTensor, Fusion, identities, space_of
from hzlib.tensors.groups import SU2, Group

_OPENING = 0.01, 0.19, 0.8


class Purification:
    """Of three or more sites, in the order of the chain. `probe` is as in ed/thermal.py."""

    def __init__(
        self, system: Hamiltonian, group: Group, probe: Float[np.ndarray, "sites 3"] | None
    ) -> None:
        self.system, self.group, comb = system, group, _comb(system.n_sites)
        doubled = _with_ancillas(system)
        self.operator = _on_pairs(tree_operator(doubled, group, comb))
        self._moment = self._square = None
        if group is SU2:
            self._square = _on_pairs(_total_spin_squared(doubled, comb))
            return
        field = np.zeros_like(doubled.field)
        field[: system.n_sites] = [0, 0, 1] if probe is None else probe
        moment = Hamiltonian(
            doubled.n_sites, np.zeros((0, 2)), np.zeros((0, 3, 3)), field, spins=doubled.spins
        )
        self._moment = _on_pairs(own := tree_operator(moment, group, comb))
        self._square = _on_pairs(squared(own)) if probe is None else None

    def cooled(
        self, betas: Float[np.ndarray, " steps"], accuracy: Accuracy, seed: int, clock: Clock
    ) -> Iterator[tuple[float, float, float, int]]:
        """⟨H⟩, ⟨M⟩, ⟨M²⟩ where H conserves M, and χ, at each of these β, which ascend from 0.

        A step is one sweep. M is measured after every second, when the centre is on the root.
        """
        evolution = TDVP(self.operator, self._hot_state(), accuracy, seed, real_time=False)
        for index, step in enumerate(np.diff(betas, prepend=0)):
            if index == 1:
                # A product state's bonds hold none of what H makes, so they are opened gently.
                for share in _OPENING:
                    evolution.sweep(-share * step / 2, clock, opening=True)
            elif index:
                evolution.sweep(-step / 2, clock)
            state, moment, square = evolution.state(), np.nan, np.nan
            if index % 2 == 0:
                moment, square = (
                    expectation(one, state, is_canonical=bool(index)) if one else 0.0
                    for one in (self._moment, self._square)
                )
            square /= 3 if self.group is SU2 else 1
            yield evolution.energy, moment, square, state.bond_dimension

    def _hot_state(self) -> BlockTree:
        group, pairs = self.group, []
        for site in self.system.sites:
            own = space_of(group.site_sectors(site.dimension))
            fusion = Fusion(group, 2, own, own)
            blocks = {(k, group.dual(k), 0): np.eye(size)[..., None] for k, size in own.items()}
            pairs.append((fusion.space, fusion.matrices(blocks, {0: 1}, np.zeros(1))[0][0]))
        (space, row), tensors = pairs[0], []
        for right, column in pairs[1:]:
            block = np.outer(row, column)[..., None]
            tensors.append(BlockTensor((space, right, {0: 1}), {(0, 0, 0): block}))
            space, row = {0: 1}, np.ones(1)
        return BlockTree(group, chain_shape(range(len(pairs))), tuple(tensors))


def _with_ancillas(system: Hamiltonian) -> Hamiltonian:
    """Site N + i is the ancilla of site i."""
    field, single_ion = (
        np.concatenate([one, 0 * one]) for one in (system.field, system.single_ion)
    )
    arrays = system.pairs, system.exchange, field
    return Hamiltonian(
        2 * system.n_sites,
        *arrays,
        spins=np.tile(system.spins, 2),
        single_ion=single_ion,
        terms=system.terms,
    )


def _comb(n_sites: int) -> Children:
    """Each site joins its ancilla, and these pairs make a chain."""
    pairs = np.arange(2 * n_sites).reshape(2, -1).T
    return np.concatenate([pairs, 2 * n_sites + chain_shape(range(n_sites))])


def _on_pairs(operator: TreeOperator) -> TreeOperator:
    """An operator on the comb as one on a chain, whose sites are the whole pairs."""
    leaves, environments = operator.topology.n_sites, {}
    for pair in range(n_sites := leaves // 2):
        dtype = complex if operator.is_complex else float
        around = [operator.fixed_environment(site, 0) for site in (pair, n_sites + pair)]
        around = [
            one._replace(blocks={k: v.astype(dtype) for k, v in one.blocks.items()})
            for one in around
        ]
        local = LocalOperator(operator, leaves + pair, 2, [*around, None])  # type: ignore[list-item]
        environments[pair] = local.environment(identities(local.fusion.space))
    dimensions = [size**2 for size in operator.topology.dimensions[:n_sites]]
    topology = Topology(chain_shape(range(n_sites)), dimensions)
    couplings = {node: operator.couplings[leaves + node] for node in topology.neighbours}
    return dataclasses.replace(
        operator,
        topology=topology,
        sites=(),
        channels=operator.channels[leaves:],
        couplings=couplings,
        cache=environments,
    )


def _total_spin_squared(doubled: Hamiltonian, comb: Children) -> TreeOperator:
    """(Σ_i S_i)² without the ancillas. Its one vector channel is the spin beneath the bond."""
    sites = []
    for index, site in enumerate(doubled.sites):
        spin = spin_channels(SU2, site)[2] * (2 * index < doubled.n_sites)
        sites.append({0: np.concatenate([np.ones_like(spin), spin**2]), 2: spin})
    one, (identity, whole) = np.ones((1, 1)), np.eye(2)[:, None]
    couplings = [
        Coupling((0, 0, 0), (whole, None, None)),
        Coupling((0, 0, 0), (None, whole, None)),
        Coupling((0, 0, 0), (None, None, identity)),
        Coupling((2, 2, 0), (-2 * 3**0.5 * one, one, None)),  # S·S′ = −√3 [S ⊗ S′]⁰
        Coupling((2, 0, 2), (one, None, one)),
        Coupling((0, 2, 2), (None, one, one)),
    ]
    topology = Topology(comb, [site.dimension for site in doubled.sites])
    channels = [Channels(SU2, {0: 2, 2: 1})] * topology.root + [Channels(SU2, {0: 2})]
    by_node = dict.fromkeys(topology.neighbours, couplings) | {topology.root: couplings[:4]}
    return TreeOperator(SU2, topology, sites, channels, by_node, False)
