"""The one-dimensional representations of a group of permutations, and its subgroups."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Complex, Int

from hzlib.systems.automorphisms import Permutations, generated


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


def abelian_subgroup(
    group: Permutations,
    core: Permutations,
    most: int,
    keeps: Callable[[np.ndarray], bool] = lambda element: True,
) -> Permutations:
    """`core`, and then greedily what commutes with it, the longest cycles first."""
    fixed = (group == core[0]).sum(axis=1)
    doubled = (np.take_along_axis(group, group, 1) == core[0]).sum(axis=1)
    for element in group[np.lexsort([doubled, fixed])]:
        if (core == element).all(axis=1).any() or (core[:, element] != element[core]).any():
            continue
        larger = generated(core, [element], most)
        if larger is not None and keeps(element):
            core = larger
    return core


def places_in(group: Permutations, elements: Permutations) -> Int[np.ndarray, " elements"]:
    """Where each of `elements` stands in `group`, or −1."""
    index = {element.tobytes(): place for place, element in enumerate(group.astype(int))}
    return np.array([index.get(element.tobytes(), -1) for element in elements.astype(int)])


def conjugations(group: Permutations, core: Permutations) -> Int[np.ndarray, "elements core"]:
    """Where p⁻¹ g p stands in `core`, or −1, for each p of `group` and g of `core`."""
    weights = np.random.default_rng(0).integers(2**62 // core.shape[1] ** 2, size=core.shape[1])
    keys = np.array([np.argsort(element)[core[:, element]] @ weights for element in group])
    order = np.argsort(own := core @ weights)
    places = order[np.searchsorted(own[order], keys) % len(core)]
    return np.where(own[places] == keys, places, -1)


def _products(group: Permutations) -> Int[np.ndarray, "elements elements"]:
    """The number of g∘h. A permutation is known by Σ_i weight[i] g[i], which is linear in g."""
    weights = np.random.default_rng(0).integers(2**52 // group.shape[1] ** 2, size=group.shape[1])
    keys = group @ weights
    products = group.astype(float) @ weights[np.argsort(group, axis=1)].T.astype(float)
    order = np.argsort(keys)
    return order[np.searchsorted(keys[order], products.astype(np.int64))]
