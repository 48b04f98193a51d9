"""Annealing of classical spins, many replicas at once."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy import sparse

from hzlib.network.couplings import coupling_matrix
from hzlib.network.graph import breadth_first, coupling_graph
from hzlib.systems.hamiltonian import Hamiltonian

Spins = Float[np.ndarray, "sites components replicas"]


class Annealer:
    """Minimises ⟨H⟩ over unit vectors n_i in the span of frames[i], with ⟨S_i⟩ = n_i / 2."""

    def __init__(
        self, system: Hamiltonian, frames: Float[np.ndarray, "sites components 3"]
    ) -> None:
        self.frames = frames
        n_sites, width, _ = frames.shape
        blocks = sparse.bsr_array((frames, np.arange(n_sites), np.arange(n_sites + 1))).tocsr()
        full = coupling_matrix(n_sites, system.pairs, system.exchange)
        self.matrix = sparse.csr_array(blocks @ full @ blocks.T) / 4
        self.field = np.einsum("ica,ia->ic", frames, system.field)[:, :, None] / 2
        graph = coupling_graph(system)
        self.order = [site for part in breadth_first(graph, list(range(n_sites))) for site in part]
        # Sites of one colour share no bond, so they can all move at once.
        self._colours = []
        for sites in _colour_classes(graph, self.order):
            rows = self.matrix[(width * sites[:, None] + np.arange(width)).ravel()]
            dense = rows.nnz > 0.08 * np.prod(rows.shape) or np.prod(rows.shape) < 4000
            self._colours.append((sites, rows.toarray() if dense else rows, self.field[sites]))
        self._operator = (
            self.matrix.toarray()
            if self.matrix.nnz > 0.08 * (n_sites * width) ** 2
            else self.matrix
        )
        squares = (self.matrix**2).sum(axis=1).reshape(n_sites, width) + self.field[:, :, 0] ** 2
        self.hot = float(np.sqrt(squares.mean())) or 1.0
        entries = np.abs(np.concatenate([self.matrix.data, self.field.ravel()]))
        entries = entries[entries > 1e-6 * self.hot]
        weak = float(np.quantile(entries, 0.1)) if len(entries) else self.hot
        self.cold = max(min(0.05 * self.hot, 0.3 * weak), 1e-3 * self.hot)

    def fields(self, spins: Spins) -> Spins:
        """∂E/∂n."""
        return (self._operator @ spins.reshape(-1, spins.shape[2])).reshape(
            spins.shape
        ) + self.field

    def energies(self, spins: Spins) -> Float[np.ndarray, " replicas"]:
        return (spins * (self.fields(spins) + self.field)).sum(axis=(0, 1)) / 2

    def run(
        self, replicas: int, sweeps: int, rng: np.random.Generator, out_of_time: Callable[[], bool]
    ) -> Spins:
        """Local minima, lowest first: `replicas` annealed ones, and a few grown from one site."""
        spins = unit(rng.normal(size=(*self.field.shape[:2], replicas)))
        for temperature in np.geomspace(self.hot, self.cold, sweeps):
            if out_of_time():
                break
            self._sweep(spins, temperature, rng)
        return self._quenched(np.concatenate([self._grown(rng), spins], axis=2), rng, out_of_time)

    def run_in_transverse_field(
        self, replicas: int, steps: int, rng: np.random.Generator, out_of_time: Callable[[], bool]
    ) -> Spins:
        """Local minima of Ising spins that swing in a transverse field while it is switched off.

        The field is a spring that holds each spin at 0, between walls at ±1.
        """
        coupling = 0.7 / self.hot
        step = min(1.0, 1.6 / np.sqrt(1 + coupling * abs(self.matrix).sum(axis=1).max()))
        places, speeds = 0.1 * rng.uniform(-1, 1, (2, *self.field.shape[:2], replicas))
        for field in np.linspace(1, 0, steps):
            if out_of_time():
                break
            speeds -= step * (field * places + coupling * self.fields(places))
            places += step * speeds
            speeds *= np.abs(places) < 1
            places.clip(-1, 1, out=places)
        return self._quenched(unit(places), rng, out_of_time)

    def _quenched(
        self, spins: Spins, rng: np.random.Generator, out_of_time: Callable[[], bool]
    ) -> Spins:
        for _ in range(100):
            before = spins.copy()
            self._sweep(spins, 0.0, rng)
            if np.abs(spins - before).max() < 1e-3 or (out_of_time() and spins.shape[1] > 1):
                break
        return spins[:, :, np.argsort(self.energies(spins), kind="stable")]

    def vectors(self, spins: Float[np.ndarray, "sites components"]) -> Float[np.ndarray, "sites 3"]:
        return np.einsum("ic,ica->ia", spins, self.frames)

    def _sweep(self, spins: Spins, temperature: float, rng: np.random.Generator) -> None:
        flat = spins.reshape(-1, spins.shape[2])
        for sites, rows, field in self._colours:
            pull = -(rows @ flat).reshape(len(sites), *spins.shape[1:]) - field
            if temperature:
                # For one component, logistic noise makes this the heat bath.
                uniform = rng.random(pull.shape, np.float32).clip(1e-7)
                pull += np.log(uniform / (1 - uniform)) * (temperature / 2)
            else:
                pull += 1e-12 * self.hot * spins[sites]
            spins[sites] = unit(pull)

    def _grown(self, rng: np.random.Generator) -> Spins:
        """Align each site with those placed before it. Without frustration this leaves no domain
        wall, whereas annealing leaves many in a long chain."""
        n_sites, width, _ = self.field.shape
        seeds = 1e-9 * self.hot * rng.normal(size=(n_sites, width, 4))
        spins = np.zeros(seeds.shape)
        flat, matrix = spins.reshape(-1, 4), self.matrix
        for site in self.order:
            pull = seeds[site]
            for component in range(width):
                row = slice(*matrix.indptr[width * site + component :][:2])
                pull[component] -= matrix.data[row] @ flat[matrix.indices[row]]
            spins[site] = pull / np.sqrt((pull**2).sum(axis=0) + 1e-300)
        return unit(spins)


def unit(spins: Spins) -> Spins:
    if spins.shape[1] == 1:
        return np.where(spins < 0, -1.0, 1.0)
    spins[:, -1] += 1e-150
    return spins / np.sqrt((spins**2).sum(axis=1, keepdims=True))


def _colour_classes(graph: sparse.csr_array, order: list[int]) -> list[np.ndarray]:
    colours = np.full(len(order), -1)
    for site in order:
        taken = set(colours[graph.indices[graph.indptr[site] : graph.indptr[site + 1]]].tolist())
        colours[site] = next(colour for colour in range(len(order)) if colour not in taken)
    return [np.flatnonzero(colours == colour) for colour in range(colours.max() + 1)]
