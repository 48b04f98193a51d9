"""One training step, up to the gradient: a pure function of weights, walkers and step number."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Int, PRNGKeyArray, PyTree
from numpy.random import default_rng

from hzlib.config.training import RouterSettings, SamplerSettings
from hzlib.model.bonds import by_padded_size
from hzlib.model.network import Network
from hzlib.model.problem import Problem
from hzlib.model.search import Beam
from hzlib.train.batch import Prepared, prepared
from hzlib.train.curvature import probe_cotangent
from hzlib.train.draws import Draw
from hzlib.train.estimators import exact_estimate, sampled_estimate
from hzlib.train.roles import curvature_of, with_taps, without_taps
from hzlib.train.sampler import advanced_walkers, fresh_walkers
from hzlib.train.trees import Emitted, Pullback, Routes, drawn_routes, emit_with_pullback, pull_back
from hzlib.train.walkers import Parked, fetched, parked
from hzlib.vmc.tempering import Info, Replicas

# Each visit's acceptance rates come from few moves, so training adapts more gently than burn-in.
_TRAINING_ADAPTATION = 0.3
_TRAINING, _BURN_IN = 1, 2


class Outcome(NamedTuple):
    """The batch's mean gradient and, for each draw, its walkers and its row of metrics."""

    gradient: Network
    walkers: list[Parked | None]
    rows: list[dict[str, Any]]
    loss: float  # the mean energy per site, each system in units of its own scale
    curvature: PyTree | None = None  # as KFAC takes it


class Share(NamedTuple):
    """What a group of systems adds to the step. When probing, the derivatives have taps."""

    derivatives: tuple[Network, ...]  # of the loss, and of the probe of the Fisher metric
    walkers: list[Parked | None]
    rows: list[dict[str, Any]]
    loss: float


class Keys(NamedTuple):
    """One key a system for each use."""

    routes: PRNGKeyArray
    start: PRNGKeyArray
    moves: PRNGKeyArray
    probe: PRNGKeyArray


class Forward(NamedTuple):
    """A group of systems of one padded size, after the network's forward pass."""

    systems: list[Prepared]
    problems: Problem
    keys: Keys
    emitted: Emitted
    pullback: Pullback
    beams: Beam

    @property
    def routes(self) -> Routes:
        return self.beams.routes


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stepper:
    """Takes steps on the devices of a 1-D mesh. Their number changes results only by rounding."""

    router: RouterSettings
    sampler: SamplerSettings
    estimator: str
    bond_dimension: int
    seed: int
    mesh: Mesh | None = None
    probing: bool = False  # also estimate the Fisher metric, by one more backward pass
    # Draw a system's routes at its first visit and park them in place of walkers. With the exact
    # estimator, the loss is then one smooth function of the weights.
    fixed_routes: bool = False

    @property
    def router_weight(self) -> float:
        """The weight of the router's part of the loss."""
        return 0.0 if self.fixed_routes else self.router.loss_weight

    def __call__(
        self, network: Network, draws: Sequence[Draw], walkers: Sequence[Parked | None], step: int
    ) -> Outcome:
        """Walkers that are None start from direct samples; the exact estimator uses none."""
        # Several systems go together only where one system's routes would leave devices idle.
        devices = 1 if self.mesh is None else self.mesh.size
        size = max(1, min(len(draws), devices // self.router.routes))
        network = _with_taps(network) if self.probing else network
        total, loss = None, 0.0
        after: list[Parked | None] = [None] * len(draws)
        rows: list[dict[str, Any]] = [{}] * len(draws)
        with jax.default_matmul_precision("highest"):
            for positions in by_padded_size((draw.system for draw in draws), lambda _: size):
                filled = positions + positions[-1:] * (size - len(positions))
                shares = (np.arange(size) < len(positions)).astype(np.float32) / len(draws)
                keys = _keys(self.seed, _TRAINING, step, np.array(filled))
                before = [walkers[at] for at in filled]
                forward = self._forward(network, [draws[at] for at in filled], keys, before)
                share = self._group(forward, before, shares)
                total = share.derivatives if total is None else _sum(total, share.derivatives)
                loss += share.loss
                for place, at in enumerate(positions):
                    after[at], rows[at] = share.walkers[place], share.rows[place]
        assert total is not None
        gradient, curvature = _untapped(*total) if self.probing else (total[0], None)
        return Outcome(gradient, after, rows, loss, curvature)

    def burn_in(self, network: Network, draw: Draw, steps: int) -> Parked:
        """Walkers for one system after `steps` sampler steps, rounded up to whole visits."""
        with jax.default_matmul_precision("highest"):
            position = np.array([draw.index])
            keys = _keys(self.seed, _BURN_IN, 0, position)
            forward = self._forward(network, [draw], keys, [None])
            walkers = parked(_row(self._walkers(forward, [None]), 0), forward.systems[0])
            for visit in range(1, 1 + -(-steps // self.sampler.steps)):
                forward = forward._replace(keys=_keys(self.seed, _BURN_IN, visit, position))
                state, _ = self._advanced(forward, [walkers], rate=1.0)
                walkers = parked(_row(state, 0), forward.systems[0])
        return walkers

    def _forward(
        self, network: Network, draws: list[Draw], keys: Keys, before: Sequence[Parked | None]
    ) -> Forward:
        systems = [prepared(draw) for draw in draws]
        problems = _stacked([system.problem for system in systems])
        routing = eqx.tree_at(lambda whole: whole.conditioner, network, None)
        on_host = jax.device_get(without_taps(routing) if self.probing else routing)
        seeds = np.asarray(jax.random.key_data(keys.routes))
        beams = _stacked(
            [
                Beam(**kept)
                if self.fixed_routes and kept
                else drawn_routes(on_host, system, self.router, default_rng(seed))
                for system, seed, kept in zip(systems, seeds, before, strict=True)
            ]
        )
        settings = self.bond_dimension, self.router.temperature, self.mesh
        emitted, pullback = emit_with_pullback(network, problems, beams, *settings)
        return Forward(systems, problems, keys, emitted, pullback, beams)

    def _walkers(self, forward: Forward, walkers: Sequence[Parked | None]) -> Replicas:
        trees = forward.emitted.levels, forward.problems, forward.routes
        if any(one is None for one in walkers):
            fresh = jax.device_get(
                fresh_walkers(*trees, forward.keys.start, self.sampler, self.mesh)
            )
        return _stacked(
            [
                _row(fresh, place) if one is None else fetched(one, forward.systems[place])
                for place, one in enumerate(walkers)
            ]
        )

    def _advanced(
        self, forward: Forward, walkers: Sequence[Parked | None], rate: float
    ) -> tuple[Replicas, Info]:
        trees = forward.emitted.levels, forward.problems, forward.routes
        start = self._walkers(forward, walkers)
        return jax.device_get(
            advanced_walkers(start, *trees, forward.keys.moves, rate, self.sampler.steps, self.mesh)
        )

    def _group(
        self, forward: Forward, walkers: Sequence[Parked | None], shares: np.ndarray
    ) -> Share:
        trees = forward.emitted.levels, forward.problems, forward.routes
        given = (
            forward.emitted,
            forward.problems,
            forward.routes,
            shares,
            self.router_weight,
            self.mesh,
        )
        state = info = None
        if self.estimator == "exact":
            estimate = exact_estimate(*given)
        else:
            state, info = self._advanced(forward, walkers, _TRAINING_ADAPTATION)
            estimate = sampled_estimate(state.quaternions[:, :, -1], *given)
        cotangents = [estimate.cotangent]
        if self.probing:
            sampled = state or self._walkers(forward, [None] * len(walkers))
            samples = sampled.quaternions[:, :, -1]
            cotangents += [probe_cotangent(samples, *trees, forward.keys.probe, shares, self.mesh)]
        derivatives = tuple(pull_back(forward.pullback, cotangent) for cotangent in cotangents)
        measured = jax.device_get((*estimate[:2], forward.emitted.log_probability, info))
        systems = list(enumerate(forward.systems))
        sites = [system.draw.system.n_sites for system in forward.systems]
        return Share(
            derivatives,
            [self._to_park(forward, state, place) for place, _ in systems],
            [_metrics(system.draw, *_row(measured, place)) for place, system in systems],
            float(shares @ (measured[0].mean(axis=1, dtype=float) / sites)),
        )

    def _to_park(self, forward: Forward, state: Replicas | None, place: int) -> Parked | None:
        if self.fixed_routes:
            return _row(forward.beams, place)._asdict()
        return None if state is None else parked(_row(state, place), forward.systems[place])


def _metrics(
    draw: Draw,
    energies: np.ndarray,
    variances: np.ndarray,
    log_probability: np.ndarray,
    info: Info | None,
) -> dict[str, Any]:
    """The spread of the routes' energies gives the error of their mean."""
    scale, spread = draw.system.scale, float(energies.var(ddof=1))
    return {
        "system": draw.system.tag,
        "energy": float(energies.mean()) * scale + draw.system.offset,
        "energy_std": (spread + float(variances.mean())) ** 0.5 * scale,
        "energy_error": (spread / len(energies)) ** 0.5 * scale,
        "n_sites": draw.system.n_sites,
        "route_entropy": 0.0 - float(log_probability[:-1].mean()),
        "acceptance": None if info is None else float(info.langevin[:, -1].mean()),
        "invalid_moves": None if info is None else int(info.invalid.sum()),
    }


@partial(jax.jit, static_argnums=0)
def _keys(seed: int, purpose: int, step: int, positions: Int[Array, " systems"]) -> Keys:
    root = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), purpose), step)
    keys = jax.vmap(lambda at: jax.random.split(jax.random.fold_in(root, at), 4))(positions)
    return Keys(*keys.T)


_with_taps = jax.jit(with_taps)


@jax.jit
def _untapped(gradient: Network, probe: Network) -> tuple[Network, PyTree]:
    return without_taps(gradient), curvature_of(probe)


@jax.jit
def _sum(first: PyTree, second: PyTree) -> PyTree:
    return jax.tree.map(jnp.add, first, second)


def _stacked(trees: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *rows: np.stack(rows), *trees)


def _row(tree: PyTree, place: int) -> PyTree:
    return jax.tree.map(lambda rows: rows[place], tree)
