"""The network's own tree for one Hamiltonian."""

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Complex, Float, Int

from hzlib.errors import HzlibError
from hzlib.model.compilation import compiled
from hzlib.model.conditioner import Levels
from hzlib.model.features import Features, features_of, padded_size
from hzlib.model.frames import classical_directions, classical_frames, spinor_rotations
from hzlib.model.network import Network
from hzlib.model.problem import Problem, padded_field, problem_of
from hzlib.model.router import Route
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.tree.state import Tree, isometric
from hzlib.tree.terms import Terms, perfect_terms

# Up to this size, one compiled program for all systems is worth the dense couplings.
_DENSE_UP_TO = 64
_WIDEST_BEAM = 16
# A beam costs its width × N², so it narrows to keep width × N under this.
_BEAM_BUDGET = 4096


def emit_tree(network: Network, system: Hamiltonian) -> Tree:
    """The tree on the router's most likely route, in the system's own labels and frame.

    A large system's sites are spread over this process's devices.
    """
    frames = classical_frames(system, classical_directions(system))
    framed = system.normalised().rotated(frames)
    size = padded_size(system.n_sites)
    beam = max(1, min(_WIDEST_BEAM, _BEAM_BUDGET // size))
    with jax.default_matmul_precision("highest"), jax.enable_x64(False):
        if size <= _DENSE_UP_TO:
            route, levels = _dense_tree(network, problem_of(framed), beam)
        else:
            route, levels = _sparse_tree(network, framed, beam)
    tensors = [np.asarray(level, np.complex128) for level in levels]
    if not all(np.isfinite(level).all() for level in tensors):
        raise HzlibError(
            f"{system.tag}: the model's tree is not finite. Train it again with a lower "
            "train.optimizer.learning_rate, or solve without a model."
        )
    return _without_inert_leaves(tensors, np.asarray(route), spinor_rotations(frames))


def _routed(
    network: Network, features: Features, beam: int, mesh: Mesh | None = None
) -> tuple[Route, Float[Array, "leaves width"]]:
    sites = network.trunk(features, mesh)
    _, route = network.router.search(
        sites, features, samples=0, beam=beam, temperature=1.0, key=jax.random.key(0)
    )
    return route, sites[route]


@compiled("beam", seldom=True)
def _dense_tree(network: Network, problem: Problem, beam: int) -> tuple[Route, Levels]:
    route, leaves = _routed(network, problem.features, beam)
    return route, _conditioned(network, leaves, problem.features, problem.terms_on(route))


def _conditioned(
    network: Network, leaves: Float[Array, "leaves width"], features: Features, terms: Terms
) -> Levels:
    return network.conditioner(leaves, features.real_leaves, terms)  # type: ignore[arg-type]


_large_route = compiled("beam", "mesh")(_routed)
_large_levels = compiled(seldom=True)(_conditioned)


def _sparse_tree(network: Network, framed: Hamiltonian, beam: int) -> tuple[Route, Levels]:
    features = features_of(framed)
    mesh = Mesh(np.array(jax.local_devices()), ("sites",))
    route, leaves = jax.device_get(_large_route(network, features, beam, mesh))
    pairs = np.argsort(route)[framed.pairs]
    terms = perfect_terms(pairs, framed.exchange, padded_field(framed)[route])
    return route, _large_levels(network, leaves, features, terms)


def _without_inert_leaves(
    levels: list[Complex[np.ndarray, "nodes left right out"]],
    route: Int[np.ndarray, " leaves"],
    rotations: Complex[np.ndarray, "sites 2 2"],
) -> Tree:
    """The same state as a tree over the real sites, rotated out of their frames."""
    n_sites = len(rotations)
    children: list[tuple[int, int]] = []
    tensors: list[np.ndarray] = []
    # Each subtree is a vertex (None if all inert) and a map from its padded bond to that vertex's.
    subtrees: list[tuple[int | None, np.ndarray]] = [
        (site, rotations[site]) if site < n_sites else (None, np.eye(1, 2))
        for site in route.tolist()
    ]
    for level in levels:
        parents: list[tuple[int | None, np.ndarray]] = []
        for padded, (left, into_left), (right, into_right) in zip(
            level, subtrees[::2], subtrees[1::2], strict=True
        ):
            tensor = into_right @ np.tensordot(into_left, padded, 1)
            if left is None or right is None:
                parents.append((right if left is None else left, np.concatenate(tensor)))
                continue
            used = np.flatnonzero(tensor.any(axis=(0, 1)))
            children.append((left, right))
            tensors.append(tensor[:, :, used])
            parents.append((n_sites + len(tensors) - 1, np.eye(tensor.shape[2])[used]))
        subtrees = parents
    shape = np.array(children, np.int64).reshape(-1, 2)
    return isometric(Tree(shape, tuple(tensors), subtrees[0][1][:, 0].astype(complex)))
