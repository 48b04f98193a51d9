"""A problem on one tree shape: its tree operator, and the sizes that its costs follow from."""

import copy
from collections.abc import Callable
from functools import cached_property

import numpy as np
from jaxtyping import Float

from hzlib.dmrg.problem import Problem
from hzlib.network.assembly import tree_operator
from hzlib.network.state import Children
from hzlib.network.topology import Counts
from hzlib.tensors.blocks import OTHER_LEGS
from hzlib.tensors.groups import SU2


class Layout:
    def __init__(
        self, problem: Problem, children: Children, check_time: Callable[[], None] = lambda: None
    ) -> None:
        self.problem, self.children = problem, children
        self.operator = tree_operator(problem.system, problem.group, children, check_time)
        self.topology = self.operator.topology

    def in_sector(self, total: int) -> "Layout":
        """Every sector has the same operator."""
        if total == self.problem.total:
            return self
        layout = copy.copy(self)
        layout.problem = self.problem.in_sector(total)
        vars(layout).pop("counts", None)
        return layout

    @cached_property
    def counts(self) -> Counts:
        return Counts(self.topology, self.problem.group, self.problem.total)

    @property
    def largest_leg(self) -> float:
        """The χ at which the home node spans all states."""
        topology = self.topology
        bits = (topology.bits_beyond(v, topology.home) for v in topology.neighbours[topology.home])
        return round(2 ** min(max(bits), 60))

    @cached_property
    def exact_legs(self) -> Float[np.ndarray, "nodes 3"]:
        """About how many multiplets make each leg exact."""
        topology = self.topology
        bits = np.array(topology.bits)[list(topology.neighbours.values())]
        bits[:, 2] = topology.bits[topology.n_sites :]
        bits = np.minimum(bits, topology.bits[-1] - bits).clip(0, 40)
        return 2**bits / (np.sqrt(1 + 1.5 * bits) if self.problem.group is SU2 else 1)

    @cached_property
    def ranks(self) -> Float[np.ndarray, "nodes 3"]:
        """For each node and leg, the rank of the couplings between the two other legs.

        Under SU(2) a channel counts once for each of the sectors that it leads to.
        """
        ranks, group = np.zeros((len(self.children), 3)), self.problem.group
        for row, couplings in zip(ranks, self.operator.couplings.values(), strict=True):
            for charges, factors in couplings:
                for leg, (x, y) in enumerate(OTHER_LEGS):
                    if factors[x] is not None and (factor := factors[y]) is not None:
                        row[leg] += len(factor) * group.dimension(charges[x])
        return ranks
