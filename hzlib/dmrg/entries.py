"""How a contestant enters: its kind of climb, and its first state."""

import numpy as np

from hzlib.dmrg.climb import Climb, ExactClimb, SweepClimb, Terms
from hzlib.dmrg.costs import exact_work, memory_needed
from hzlib.dmrg.layout import Layout
from hzlib.dmrg.product import product_tree, sector_tree
from hzlib.dmrg.shapes import SMALL
from hzlib.network.state import Tree, random_tree

_QUICK = 2.5  # work for which it is not worth truncating


def climb_of(name: str, layout: Layout, tree: Tree, terms: Terms) -> Climb:
    """A climb by the chosen method. Only sweeps find excited states."""
    if terms.lower or terms.settings.method == "sweep":
        cheap = exact_cost(layout, terms) < min(_QUICK, terms.settings.seconds / 3)
        small = layout.problem.n_sites <= SMALL and exact_cost(layout, terms) < np.inf
        return (ExactClimb if cheap or small else SweepClimb)(name, layout, tree, terms)
    from hzlib.dmrg.gradients import LbfgsClimb, VmcClimb

    return {"lbfgs": LbfgsClimb, "vmc": VmcClimb}[terms.settings.method](name, layout, tree, terms)


def exact_cost(layout: Layout, terms: Terms) -> float:
    """The work of a climb that ends with nothing truncated; infinite if a limit forbids it."""
    is_complex, settings = not layout.problem.real, terms.settings
    work = exact_work(layout, is_complex)
    if work == np.inf or layout.largest_leg > (settings.max_bond or np.inf):
        return np.inf
    fits = memory_needed(layout, layout.largest_leg, True, len(terms.lower)) <= terms.memory
    return work if fits else np.inf


def product_start(layout: Layout, vectors: np.ndarray) -> Tree:
    problem, children = layout.problem, layout.children
    if problem.ups is None:
        return problem.to_input_frame(product_tree(children, vectors))
    return problem.to_input_frame(sector_tree(children, vectors, problem.ups))


def random_start(layout: Layout, rng: np.random.Generator) -> Tree:
    problem = layout.problem
    if problem.ups is None:
        return problem.to_input_frame(random_tree(layout.children, 8, rng, real=problem.real))
    vectors = rng.normal(size=(problem.n_sites, 3)) * [1, not problem.real, 1]
    return product_start(layout, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
