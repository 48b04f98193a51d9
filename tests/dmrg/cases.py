"""Systems for the refinement's tests, and energies that do not come from it."""

import itertools
from types import SimpleNamespace

import numpy as np

from hzlib import clock
from hzlib.config.refinement import FinetuneSettings
from hzlib.network.block_state import plain
from hzlib.network.state import Tree
from hzlib.solver.finetune import finetune
from hzlib.systems.hamiltonian import Hamiltonian


def solved(system, *, start=None, checkpoints=None, model=None, **settings):
    """With so much time that a busy machine changes nothing."""
    settings = FinetuneSettings(**{"seconds": 3600} | settings)
    start = plain(start) if isinstance(start, Tree) else start
    return finetune(system, settings, start=start, checkpoints=checkpoints, model=model)


def chain(n_sites, diagonal=(1, 1, 1), field=(0, 0, 0), periodic=False):
    pairs = [(site, (site + 1) % n_sites) for site in range(n_sites - 1 + periodic)]
    exchange = np.broadcast_to(diagonal, (len(pairs), 3))[:, :, None] * np.eye(3)
    return Hamiltonian(n_sites, pairs, exchange, np.broadcast_to(field, (n_sites, 3)))


def free_fermions(n_sites, jx, jy, hz):
    """An open XY chain with shuffled labels, and its modes: E = Σ ±mode."""
    jx, jy = np.broadcast_to(jx, n_sites - 1), np.broadcast_to(jy, n_sites - 1)
    hz = np.broadcast_to(hz, n_sites)
    system = chain(n_sites, np.stack([jx, jy, 0 * jx], 1), np.outer(hz, [0, 0, 1]))
    modes = np.linalg.svd(np.diag(hz / 2) + np.diag(jx / 4, 1) + np.diag(jy / 4, -1))[1]
    return system.relabelled(np.random.default_rng(0).permutation(n_sites)), modes


def tick(monkeypatch, seconds):
    """Make each look at the clock take this long."""
    readings = itertools.count(0, seconds)
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(readings)))
