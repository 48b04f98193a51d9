"""Product states by annealing: the start of every sweep, and the answer to a classical problem."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy import sparse

from hzlib.refine.basis import IMPOSSIBLE, joint_charges
from hzlib.refine.graph import breadth_first, coupling_graph
from hzlib.refine.problem import Problem
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tree.couplings import coupling_matrix
from hzlib.tree.state import Children, Tree, subtree_sizes

Spins = Float[np.ndarray, "sites components replicas"]


def classical_axes(system: Hamiltonian) -> Float[np.ndarray, "sites 3"] | None:
    """Each site's axis, if H uses only one component of each spin and so all its terms commute."""
    exchange, field = system.exchange / system.scale, system.field / system.scale
    owners = np.concatenate([np.repeat(system.pairs.T.ravel(), 3), np.arange(system.n_sites)])
    used = np.concatenate(
        [exchange.transpose(0, 2, 1).reshape(-1, 3), exchange.reshape(-1, 3), field]
    )
    gram = np.zeros((system.n_sites, 3, 3))
    gram[:, 2, 2] = 1e-300  # a free spin points along z
    np.add.at(gram, owners, used[:, :, None] * used[:, None, :])
    axes = np.linalg.eigh(gram)[1][:, :, -1]
    return axes if np.abs(np.cross(used, axes[owners])).max() <= 1e-13 else None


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
        self._hot = float(np.sqrt(squares.mean())) or 1.0
        entries = np.abs(np.concatenate([self.matrix.data, self.field.ravel()]))
        entries = entries[entries > 1e-6 * self._hot]
        weak = float(np.quantile(entries, 0.1)) if len(entries) else self._hot
        self._cold = max(min(0.05 * self._hot, 0.3 * weak), 1e-3 * self._hot)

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
        spins = _unit(rng.normal(size=(*self.field.shape[:2], replicas)))
        for temperature in np.geomspace(self._hot, self._cold, sweeps):
            if out_of_time():
                break
            self._sweep(spins, temperature, rng)
        return self._quenched(np.concatenate([self._grown(rng), spins], axis=2), rng, out_of_time)

    def run_in_sector(
        self,
        replicas: int,
        sweeps: int,
        rng: np.random.Generator,
        out_of_time: Callable[[], bool],
        total_z: float,
    ) -> Spins:
        """Low states, lowest first, whose last components add up to `total_z`.

        A random set of sites moves at once, in the uniform field that keeps the sum.
        """
        n_sites = len(self.field)
        spins = _unit(rng.normal(size=(*self.field.shape[:2], replicas)))
        energies = np.full(replicas, np.inf)
        temperatures = np.append(np.geomspace(self._hot, self._cold, 3 * sweeps), np.zeros(sweeps))
        for step, temperature in enumerate(temperatures):
            if step and out_of_time():
                break
            share = 0.6 * rng.uniform(0.3, 1) ** 2 if step else 1
            sites = rng.permutation(n_sites)[: max(2, int(share * n_sites))]
            pull = -self.fields(spins)[sites]
            pull += rng.logistic(size=pull.shape) * (temperature / 2 + 1e-4 * self._hot)
            moved = spins.copy()
            others = spins[:, -1].sum(axis=0) - spins[sites, -1].sum(axis=0)
            moved[sites] = _with_total(pull, total_z - others)
            # Neighbours that move together can overshoot.
            after = self.energies(moved)
            taken = after < energies + temperature * len(sites) ** 0.5
            spins, energies = np.where(taken, moved, spins), np.where(taken, after, energies)
        return spins[:, :, np.argsort(self.energies(spins), kind="stable")]

    def run_in_transverse_field(
        self, replicas: int, steps: int, rng: np.random.Generator, out_of_time: Callable[[], bool]
    ) -> Spins:
        """Local minima of Ising spins that swing in a transverse field while it is switched off.

        The field is a spring that holds each spin at 0, between walls at ±1.
        """
        coupling = 0.7 / self._hot
        step = min(1.0, 1.6 / np.sqrt(1 + coupling * abs(self.matrix).sum(axis=1).max()))
        places, speeds = 0.1 * rng.uniform(-1, 1, (2, *self.field.shape[:2], replicas))
        for field in np.linspace(1, 0, steps):
            if out_of_time():
                break
            speeds -= step * (field * places + coupling * self.fields(places))
            places += step * speeds
            speeds *= np.abs(places) < 1
            places.clip(-1, 1, out=places)
        return self._quenched(_unit(places), rng, out_of_time)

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
                pull += 1e-12 * self._hot * spins[sites]
            spins[sites] = _unit(pull)

    def _grown(self, rng: np.random.Generator) -> Spins:
        """Align each site with those placed before it. Without frustration this leaves no domain
        wall, whereas annealing leaves many in a long chain."""
        n_sites, width, _ = self.field.shape
        seeds = 1e-9 * self._hot * rng.normal(size=(n_sites, width, 4))
        spins = np.zeros(seeds.shape)
        flat, matrix = spins.reshape(-1, 4), self.matrix
        for site in self.order:
            pull = seeds[site]
            for component in range(width):
                row = slice(*matrix.indptr[width * site + component :][:2])
                pull[component] -= matrix.data[row] @ flat[matrix.indices[row]]
            spins[site] = pull / np.sqrt((pull**2).sum(axis=0) + 1e-300)
        return _unit(spins)


def mean_fields(
    problem: Problem, rng: np.random.Generator, out_of_time: Callable[[], bool], effort: int = 1
) -> list[Float[np.ndarray, "sites 3"]]:
    """The spin directions of low product states of different energies, lowest first.

    They are real if the problem is, and have about the S_z of its sector.
    """
    n_sites, ups, system = problem.n_sites, problem.ups, problem.system
    axes = np.eye(3)[[0, 2]] if problem.real else np.eye(3)
    annealer = Annealer(system, np.tile(axes, (n_sites, 1, 1)))
    replicas, sweeps = int(np.clip(8000 // n_sites, 2, 32)), int(np.clip(2 * n_sites, 20, 300))
    if ups is None:
        spins = annealer.run(replicas, effort * sweeps, rng, out_of_time)
    else:
        total_z = 2 * ups - n_sites
        spins = annealer.run_in_sector(replicas // 2, effort * sweeps, rng, out_of_time, total_z)
    energies = annealer.energies(spins)
    strongest = np.linalg.norm(axes @ system.exchange @ axes.T, 2, axis=(1, 2))
    unfrustrated = -strongest.sum() / 4 - np.linalg.norm(system.field, axis=1).sum() / 2
    tie = 1e-5 * abs(energies[0])
    distinct = np.flatnonzero(np.diff(energies, prepend=-np.inf) > tie)
    if energies[0] <= unfrustrated + tie:
        distinct = distinct[:1]
    return [annealer.vectors(spins[:, :, replica]) for replica in distinct]


def product_energy(system: Hamiltonian, vectors: Float[np.ndarray, "sites 3"]) -> float:
    """⟨H⟩ − offset when spin i points along vectors[i]."""
    first, second = vectors[system.pairs.T]
    exchange = np.einsum("ba,bac,bc->", first, system.exchange, second)
    return float(exchange / 4 + (system.field * vectors).sum() / 2)


def sector_tree(children: Children, vectors: Float[np.ndarray, "sites 3"], ups: int) -> Tree:
    """The part with `ups` up spins of a product state, tilted to have that many on average.

    Each bond keeps the few counts of up spins nearest to their mean.
    """
    n_sites, sizes = len(vectors), subtree_sizes(children).tolist()
    heights, low, high = np.arctanh(0.999 * vectors[:, 2]), -20.0, 20.0
    for _ in range(50):
        chances = (1 + np.tanh(heights + (tilt := (low + high) / 2))) / 2
        low, high = (tilt, high) if chances.sum() < ups else (low, tilt)
    chances = chances.clip(1e-9, 1 - 1e-9)
    x, y, _ = vectors.T
    phases = np.exp(1j * np.arctan2(y, x)) if y.any() else np.where(x < 0, -1, 1)
    amplitudes = list(np.sqrt([chances, 1 - chances]).T * np.stack([np.ones(n_sites), phases], 1))
    means, counts, tensors = chances.tolist(), [np.array([1, 0])] * n_sites, []
    for vertex, (left, right) in enumerate(children.tolist(), n_sites):
        means.append(means[left] + means[right])
        rows = joint_charges(counts[left], counts[right], ups, n_sites - sizes[vertex])
        possible = np.unique(rows[rows != IMPOSSIBLE])
        counts.append(possible[np.abs(possible - means[vertex]) < 3])
        matrix = np.outer(amplitudes[left], amplitudes[right]).reshape(-1, 1)
        matrix = matrix * (rows[:, None] == counts[vertex])
        norms = np.linalg.norm(matrix, axis=0)
        amplitudes.append(norms / norms.max())
        tensors.append((matrix / norms).reshape(len(counts[left]), len(counts[right]), -1))
    return Tree(children, tuple(tensors), np.ones(1))


def product_tree(children: Children, vectors: Float[np.ndarray, "sites 3"]) -> Tree:
    """The tree with χ = 1 in which spin i points along vectors[i]."""
    x, y, z = vectors.T
    across = x + 1j * y if y.any() else x
    spinors = np.where(z >= 0, [1 + z, across], [across.conj(), 1 - z]).T
    spinors = spinors / np.linalg.norm(spinors, axis=1, keepdims=True)
    states = [*spinors, *[np.ones(1)] * len(children)]
    tensors = tuple(np.outer(states[a], states[b])[:, :, None] for a, b in children.tolist())
    return Tree(children, tensors, states[-1])


def _with_total(pull: Spins, total: Float[np.ndarray, " replicas"]) -> Spins:
    """Unit vectors along pull + μ ẑ, with the μ at which their last components sum to `total`."""
    across, width = (pull[:, :-1] ** 2).sum(axis=1), 10 * np.abs(pull).max()
    along = pull[:, -1]
    for _ in range(20):
        width /= 2
        along += width * np.sign(total - (along / np.sqrt(along**2 + across)).sum(axis=0))
    return _unit(pull)


def _unit(spins: Spins) -> Spins:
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
