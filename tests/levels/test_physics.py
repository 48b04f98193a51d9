import networkx as nx
import numpy as np
import pytest

import hzlib

pytestmark = pytest.mark.slow


def test_the_singlet_triplet_crossing_of_the_j1_j2_ring(run):
    """J2 = 0.241167 (Eggert, Phys. Rev. B 54, R9612), with corrections in 1 / N²."""
    sizes, crossings = [12, 16, 20, 24], []
    # For N = 4n, the triplet and the excited singlet are the lowest states of momentum π.
    spec = "chain:12..24..4,periodic,j1j2,J2=0.24..0.25..0.01"
    rows = run(f"exact {spec} --momentum 1 --states 4")
    for size in sizes:
        own = sorted((row for row in rows if row["n_sites"] == size), key=lambda row: row["J2"])
        by_spin = [{one["total_spin"]: one["energy"] for one in row["levels"]} for row in own]
        first, second = (energies[0] - energies[1] for energies in by_spin)
        crossings.append(0.24 + 0.01 * first / (first - second))
    assert np.polyfit(np.array(sizes) ** -2.0, crossings, 1)[1] == pytest.approx(0.2411, abs=5e-4)


@pytest.mark.parametrize("spec", ["chain:30,J2=0.3", "square:4x4,Dz=0.3"])
def test_a_state_has_the_same_energy_inside_tenpy(spec):
    pytest.importorskip("tenpy")
    from tenpy.networks.mps import MPS
    from tenpy.networks.site import SpinSite

    state = hzlib.solve(spec, max_bond=24, max_sweeps=4)
    order, tensors = state.to_mps()
    # TeNPy's m rises from −s.
    arrays = [tensor[:, ::-1].swapaxes(0, 1) for tensor in tensors]
    sites = [SpinSite(conserve="None")] * len(order)
    mps = MPS.from_Bflat(sites, arrays, form=None, unit_cell_width=len(order))
    mps.canonical_form()
    energy = sum(
        coupling[a, b] * mps.expectation_value_term([(f"S{'xyz'[a]}", i), (f"S{'xyz'[b]}", j)])
        for (i, j), coupling in zip(
            np.argsort(order)[state.system.pairs], state.system.exchange, strict=True
        )
        for a, b in np.argwhere(coupling)
    )
    assert energy == pytest.approx(state.energy, abs=1e-10)


def test_the_kitaev_torus_of_24_has_flux_1_on_each_plaquette():
    state = hzlib.exact("honeycomb:cluster=2,2,-2,4,kitaev,K=1", momentum="0,0")
    graph, fluxes = nx.Graph(), []
    for (i, j), coupling in zip(state.system.pairs.tolist(), state.system.exchange, strict=True):
        graph.add_edge(i, j, axis="xyz"[np.abs(coupling.diagonal()).argmax()])
    for hexagon in nx.simple_cycles(graph, 6):
        # W = Π 2 S^a, where a is the axis of the bond that leaves the hexagon at that site.
        axes = [graph[i][j]["axis"] for i in hexagon for j in graph[i] if j not in hexagon]
        fluxes.append(state.expect([[64, "".join(axes), hexagon]]))
    assert state.energy == pytest.approx(-4.7642983587, abs=1e-9)
    assert fluxes == pytest.approx([1] * 12, abs=1e-8)
