"""The one-dimensional representations of a group of permutations."""

import numpy as np
from jaxtyping import Complex, Int

from hzlib.systems.automorphisms import Permutations


def characters(group: Permutations) -> Complex[np.ndarray, "sectors elements"]:
    """Every χ with χ(g h) = χ(g) χ(h). The trivial one is first, and the real ones follow.

    Each is 1 on the commutators. It is extended from them one element g at a time: if gᵐ is the
    first power on which χ is known, χ(g) may be any m-th root of that value.
    """
    table = _products(group)
    inverse = table.argmin(axis=1)
    known = np.unique(table[table, inverse[table.T]])
    while len(grown := np.unique(table[np.ix_(known, known)])) > len(known):
        known = grown
    turns = np.zeros((1, len(group)))
    while len(known) < len(group):
        element = np.setdiff1d(np.arange(len(group)), known)[0]
        cosets = [known]
        while (coset := table[element, cosets[-1]])[0] not in known:
            cosets.append(coset)
        order = len(cosets)
        roots = ((turns[:, coset[0]] + np.arange(order)[:, None]) / order).ravel()
        turns = np.tile(turns, (order, 1))
        for power, coset in enumerate(cosets):
            turns[:, coset] = turns[:, known] + power * roots[:, None]
        known = np.concatenate(cosets)
    steps = np.round(turns * len(group)).astype(int) % len(group)
    # The order must not depend on that in which the elements were found.
    keys = steps[:, np.lexsort(group.T[::-1])]
    real = (2 * steps % len(group) == 0).all(axis=1)
    values = np.exp(2j * np.pi * steps / len(group))
    values[real] = values[real].real.round()
    return values[np.lexsort([*keys.T[::-1], ~real])]


def _products(group: Permutations) -> Int[np.ndarray, "elements elements"]:
    """The number of g∘h. A permutation is known by Σ_i weight[i] g[i], which is linear in g."""
    weights = np.random.default_rng(0).integers(2**52 // group.shape[1] ** 2, size=group.shape[1])
    keys = group @ weights
    products = group.astype(float) @ weights[np.argsort(group, axis=1)].T.astype(float)
    order = np.argsort(keys)
    return order[np.searchsorted(keys[order], products.astype(np.int64))]
