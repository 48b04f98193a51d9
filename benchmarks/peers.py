"""Run another program on a Heisenberg model, printing [CPU seconds, energy, peak MB] as it goes.

Reads {"peer", "n_sites", "pairs"} as JSON from standard input, with the sites in a good order. It
may also hold "couplings", one for each pair, the peer's own keywords, and "wall" for times by the
wall clock. This file imports nothing of hzlib, so it can run in an environment of its own.
"""

import contextlib
import itertools
import json
import math
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

Pairs = list[list[int]]
BONDS = (16, 32, 48, 64, 96, 128, 160, 200, 256, 320, 400, 512, 640, 800, 1024, 1280, 1600, 2048)
MULTIPLETS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)


def block2(
    n_sites: int,
    pairs: Pairs,
    couplings: list[float] | None = None,
    spin: float = 0.5,
    sweeps: int = 2,
    actions: int = 8,
) -> Iterator[float]:
    """Two-site SU(2) DMRG in the singlet sector, with `sweeps` at each count of multiplets.

    An energy is the lowest of a two-site sweep, before truncation, which flatters it a little.
    """
    from pyblock2.driver.core import DMRGDriver, SymmetryTypes

    with tempfile.TemporaryDirectory() as scratch:
        driver = DMRGDriver(
            scratch=scratch, symm_type=SymmetryTypes.SU2, n_threads=1, stack_mem=4 << 30
        )
        driver.initialize_system(n_sites=n_sites, heis_twos=round(2 * spin), spin=0)
        terms = driver.expr_builder()
        for pair, coupling in zip(pairs, couplings or [1] * len(pairs), strict=True):
            terms.add_term("(T+T)0", sorted(pair), -math.sqrt(3) / 2 * coupling)
        mpo = driver.get_mpo(terms.finalize(adjust_order=False), iprint=0)
        state = driver.get_random_mps(tag="KET", bond_dim=MULTIPLETS[0], nroots=1)
        for count in MULTIPLETS:
            noise, residual = (1e-5, 1e-7) if count < 64 else (0, 1e-8)
            options = {
                "noises": [noise, 0][:sweeps],
                "thrds": [residual],
                "dav_max_iter": actions,
                "cutoff": 1e-16,
            }
            yield float(
                driver.dmrg(
                    mpo, state, n_sweeps=sweeps, bond_dims=[count], tol=0, iprint=0, **options
                )
            )


def block2_tuned(n_sites: int, pairs: Pairs, **model: Any) -> Iterator[float]:
    """The quickest schedule found on the J1–J2 cylinder."""
    return block2(n_sites, pairs, **model, sweeps=1, actions=4)


def tenpy(
    n_sites: int,
    pairs: Pairs,
    conserve: str = "None",
    couplings: list[float] | None = None,
    delta: float = 1.0,
) -> Iterator[float]:
    """Two-site DMRG from a Néel state, with a larger χ at each sweep."""
    from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
    from tenpy.models.lattice import Chain
    from tenpy.models.model import CouplingModel, MPOModel
    from tenpy.networks.mps import MPS
    from tenpy.networks.site import SpinHalfSite

    lattice = Chain(n_sites, SpinHalfSite(conserve=conserve), bc="open", bc_MPS="finite")
    terms = CouplingModel(lattice)
    for (i, j), coupling in zip(map(sorted, pairs), couplings or [1] * len(pairs), strict=True):
        for strength, first, second in (0.5, "Sp", "Sm"), (0.5, "Sm", "Sp"), (delta, "Sz", "Sz"):
            terms.add_coupling_term(coupling * strength, i, j, first, second)
    model = MPOModel(lattice, terms.calc_H_MPO())
    spins = [
        "down" if side else "up" for side in _sublattices(n_sites, _strongest(pairs, couplings))
    ]
    state = MPS.from_product_state(lattice.mps_sites(), spins, unit_cell_width=n_sites)
    options = {
        "chi_list": dict(enumerate(BONDS)),
        "trunc_params": {"svd_min": 1e-8},
        # Only couplings between sites that are not neighbours need the mixer.
        "mixer": any(abs(i - j) > 1 for i, j in pairs),
        "mixer_params": {"amplitude": 1e-5, "decay": 2.0, "disable_after": 4},
        "combine": True,
    }
    engine = TwoSiteDMRGEngine(state, model, options)
    engine.pre_run_initialize()
    while True:
        yield engine.run_iteration()[0]


def tenpy_sz(n_sites: int, pairs: Pairs, **model: Any) -> Iterator[float]:
    return tenpy(n_sites, pairs, "Sz", **model)


def ttnopt(n_sites: int, pairs: Pairs) -> Iterator[float]:
    """Sweeps that also reconnect the tree at χ = 16, then sweeps at χ = 32 until they settle."""
    from ttnopt.src import GroundStateSearch, Hamiltonian, TreeTensorNetwork

    system = Hamiltonian(n_sites, ["S=1/2"] * n_sites, "XXZ", pairs, [[1.0, 1.0]] * len(pairs))
    tolerances = {"energy_degeneracy_threshold": 1e-8, "entanglement_degeneracy_threshold": 1e-8}
    search = GroundStateSearch(TreeTensorNetwork.mps(n_sites), system, 4, 4, **tolerances)
    energies = [0.0]
    for bond, reconnect, sweeps in (16, 1, 3), (32, 0, 1), (32, 0, 1), (32, 0, 1), (32, 0, 1):
        search.max_bond_dim = bond
        search.run(opt_structure=reconnect, max_num_sweep=sweeps)
        energies.append(min(float(energy.real) for energy in search.energy.values()))
        yield energies[-1]
        if abs(energies[-1] - energies[-2]) < 1e-8 * abs(energies[-1]):
            return


def netket(n_sites: int, pairs: Pairs) -> Iterator[float]:
    """A real RBM with Marshall's sign rule, at S_z = 0, by minSR. Means over 20 steps."""
    import netket as nk

    graph = nk.graph.Graph(edges=pairs)
    space = nk.hilbert.Spin(0.5, n_sites, total_sz=0)
    hamiltonian = nk.operator.Heisenberg(space, graph, J=0.25, sign_rule=True)
    sampler = nk.sampler.MetropolisExchange(space, graph=graph, n_chains=128)
    network = nk.models.RBM(alpha=2, param_dtype=float)
    state = nk.vqs.MCState(
        sampler, network, n_samples=512, n_discard_per_chain=1, seed=0, sampler_seed=0
    )
    driver = nk.driver.VMC_SR(
        hamiltonian, nk.optimizer.Sgd(0.03), diag_shift=1e-3, variational_state=state, use_ntk=True
    )
    while True:
        log = nk.logging.RuntimeLog()
        driver.run(20, out=log, show_progress=False)
        yield float(log.data["Energy"]["Mean"].real.mean())


def netket_symmetric(n_sites: int, pairs: Pairs, couplings: list[float]) -> Iterator[float]:
    """A complex translation-invariant RBM, summed over the point group of an L×L torus.

    Sampled at S_z = 0 and optimised by minSR with momentum; yields each step's energy. The signs of
    the Néel or the 120° state are built in. With a shift of 1e-2 and more momentum, it can diverge.
    """
    import flax.linen as nn
    import jax
    import netket as nk
    import numpy as np
    import optax

    shifts, turns, colours = _torus(n_sites, pairs, couplings)
    # With two colours the signs go into H, which then stays real.
    neel = colours.max() == 1
    phases = np.float32(0 if neel else np.pi / 3) * colours.astype(np.float32)
    across = [bool(neel and colours[a] != colours[b]) for a, b in pairs]
    bonds = list(zip(couplings, across, strict=True))
    kinds = sorted(set(bonds))
    edges = [(*pair, kinds.index(bond)) for pair, bond in zip(pairs, bonds, strict=True)]
    graph, space = nk.graph.Graph(edges=edges), nk.hilbert.Spin(0.5, n_sites, total_sz=0)
    hamiltonian = nk.operator.Heisenberg(
        space, graph, J=[j / 4 for j, _ in kinds], sign_rule=[sign for _, sign in kinds]
    )
    side = round(n_sites**0.5)
    filters, samples = (6, 512) if side <= 8 else (4, 256)

    class Network(nn.Module):
        @nn.compact
        def __call__(self, spins: np.ndarray) -> np.ndarray:
            images = spins.astype(np.float32)[..., turns]
            real, imaginary = (self.fields(images, part) for part in ("real", "imaginary"))
            square = jax.lax.complex(real**2 - imaginary**2, 2 * real * imaginary)
            # The series of cosh, with one logarithm for many units, is five times as quick.
            cosh = 1 + square * (0.5 + square / 24)
            logs = jax.numpy.log(math.prod(jax.numpy.split(cosh, 2 * side, axis=-1))).sum(-1)
            return nk.jax.logsumexp_cplx(logs + 1j * (images @ phases), axis=-1)

        def fields(self, images: np.ndarray, part: str) -> np.ndarray:
            normal = nn.initializers.normal
            weights = self.param(part, normal(0.24 / side), (n_sites, filters), np.float32)
            fields = images @ weights[shifts].reshape(n_sites, -1)
            # With no bias, Ψ is even under a spin flip. The 120° state needs odd terms too.
            if neel:
                return fields
            bias = self.param(f"{part} bias", normal(0.1), (filters,), np.float32)
            return fields + jax.numpy.tile(bias, n_sites)

    sampler = nk.sampler.MetropolisExchange(
        space, graph=graph, n_chains=samples, sweep_size=n_sites // 2
    )
    sizes = {"n_samples": samples, "n_discard_per_chain": 0, "chunk_size": 256}
    state = nk.vqs.MCState(sampler, Network(), **sizes, seed=0, sampler_seed=0)
    descent = optax.chain(
        optax.clip_by_global_norm(2.0), optax.sgd(lambda step: 0.02 / (1 + step / 400))
    )
    options = {"diag_shift": 3e-2, "momentum": 0.5, "use_ntk": True, "on_the_fly": False}
    driver = nk.driver.VMC_SR(hamiltonian, descent, variational_state=state, **options)
    while True:
        log = nk.logging.RuntimeLog()
        driver.run(1, out=log, show_progress=False)
        yield float(log.data["Energy"]["Mean"].real.mean())


def _torus(n_sites: int, pairs: Pairs, couplings: list[float]) -> tuple:
    """Translations [N, N], the point group [P, N], and colours [N] that split the strong bonds."""
    import numpy as np

    side = round(n_sites**0.5)
    row, column = np.divmod(np.arange(n_sites), side)
    shifts = (row[:, None] + row) % side * side + (column[:, None] + column) % side
    matrix = np.zeros((n_sites, n_sites))
    matrix[tuple(np.transpose(pairs))] = couplings
    matrix += matrix.T
    first, second = np.transpose(_strongest(pairs, couplings))

    def keeps(order: np.ndarray) -> bool:
        return bool((matrix[np.ix_(order, order)] == matrix).all())

    if side**2 == n_sites and all(map(keeps, shifts)):
        linear_maps = (
            (a * row + b * column) % side * side + (c * row + d * column) % side
            for a, b, c, d in itertools.product((1, 0, -1), repeat=4)
            if abs(a * d - b * c) == 1
        )
        turns = np.array(list(filter(keeps, linear_maps)))
        for count, slope in (2, 1), (3, 1), (3, 2):
            colours = (column + slope * row) % count
            if (colours[first] != colours[second]).all():
                return shifts, turns, colours
    sys.exit("netket_symmetric needs a square or triangular L×L torus that is numbered by rows.")


def _strongest(pairs: Pairs, couplings: list[float] | None) -> Pairs:
    if couplings is None:
        return pairs
    return [pair for pair, j in zip(pairs, couplings, strict=True) if j == max(couplings)]


def _sublattices(n_sites: int, pairs: Pairs) -> list[bool]:
    """Half of the sites up, each against its earlier neighbours where that is possible."""
    sides: list[bool] = []
    for site in range(n_sites):
        earlier = [sides[min(pair)] for pair in pairs if max(pair) == site]
        side = 2 * sum(earlier) < len(earlier)
        sides.append(side if 2 * sides.count(side) < n_sites else not side)
    return sides


def main() -> None:
    request = json.load(sys.stdin)
    peers = block2, block2_tuned, tenpy, tenpy_sz, ttnopt, netket, netket_symmetric
    peer = {one.__name__: one for one in peers}[request.pop("peer")]
    output, began, wall = sys.stdout, time.monotonic(), request.pop("wall", False)
    with contextlib.redirect_stdout(sys.stderr):
        for energy in peer(**request):
            seconds = time.monotonic() - began if wall else time.process_time()
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
            print(json.dumps([seconds, energy, megabytes]), file=output, flush=True)


if __name__ == "__main__":
    main()
