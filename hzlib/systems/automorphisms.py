"""The permutations of the sites that leave a Hamiltonian unchanged, found from its couplings."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Int

from hzlib.systems.hamiltonian import Hamiltonian

Permutations = Int[np.ndarray, "elements sites"]
"""Element g takes site i to site [g, i]. The identity comes first."""

# Couplings that differ by less than this, in the system's scale, are equal.
TOLERANCE = 1e-11
_GENERIC = np.sqrt([2.0, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37]) % 1
_ATTEMPTS = 6
_CANDIDATES = 24


def site_permutations(system: Hamiltonian, most: int) -> Permutations:
    """The group that keeps each spin, bond, field and term, or a subgroup of at most `most`."""
    identity = np.arange(system.n_sites)[None]
    if most < 2 or _sites_differ(system):
        return identity
    # The library sees colours, so its answer is checked against the numbers themselves.
    generators = _verified(system, _generators(system))
    group = generated(identity, generators, most)
    if group is None:
        group = subgroup(_random_products(generators), most, identity)
    return np.array(_verified(system, group))


def _verified(system: Hamiltonian, elements: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Those after which each site, bond and term has the numbers that it had."""
    n_sites, tolerance = system.n_sites, 100 * TOLERANCE * system.scale
    # Both directions of every bond, and last a zero for the pairs that have none.
    keys = np.concatenate([system.pairs @ [n_sites, 1], system.pairs @ [1, n_sites], [n_sites**2]])
    both = np.concatenate([system.exchange, system.exchange.swapaxes(1, 2), np.zeros((1, 3, 3))])
    values, kinds = np.unique(both.reshape(-1, 9), axis=0, return_inverse=True)
    kinds, order = kinds.ravel(), np.argsort(keys)
    own, keys, kinds = kinds[: len(system.pairs)], keys[order], kinds[order]

    on_sites, terms = _on_sites(system), system.expanded_terms

    def keeps_terms(element: list[int]) -> bool:
        images = (tuple(sorted((element[i], k) for i, k in monomial)) for monomial in terms)
        pairs = zip(images, terms.values(), strict=True)
        return all(abs(terms.get(image, 0) - weight) <= tolerance for image, weight in pairs)

    def keeps(element: np.ndarray) -> bool:
        wanted = element[system.pairs[:, 0]] * n_sites + element[system.pairs[:, 1]]
        rows = np.searchsorted(keys, wanted)
        found = np.where(keys[rows] == wanted, kinds[rows], kinds[-1])
        other = found != own
        changes = values[found[other]] - values[own[other]], on_sites[element] - on_sites
        kept = all(np.abs(change).max(initial=0) <= tolerance for change in changes)
        return kept and (not terms or keeps_terms(element.tolist()))

    return list(filter(keeps, elements))


def _on_sites(system: Hamiltonian) -> Float[np.ndarray, "sites numbers"]:
    """What a site has by itself, all as energies."""
    if system.is_quadratic_spin_half:
        return system.field
    anisotropy = system.single_ion.reshape(-1, 9)
    return np.column_stack([system.field, anisotropy, system.scale * system.spins])


def generated(
    group: Permutations, generators: Sequence[np.ndarray], most: int
) -> Permutations | None:
    """The group of `generators`, coset by coset of its subgroup `group`; None if above `most`."""
    cosets, seen = [group], {element.tobytes() for element in group}
    for coset in cosets:
        for generator in generators:
            if generator[coset[0]].tobytes() not in seen:
                if len(seen) + len(group) > most:
                    return None
                cosets.append(generator[coset])
                seen.update(element.tobytes() for element in cosets[-1])
    return np.concatenate(cosets)


def subgroup(elements: Permutations, most: int, core: Permutations) -> Permutations:
    """A group of at most `most` that contains the group `core`, made from some of `elements`.

    Of several greedy attempts, the one with the fewest orbits wins, and then the largest.
    """
    rng, attempts = np.random.default_rng(0), []
    for _ in range(_ATTEMPTS):
        group, generators = core, list(core[1:])
        drawn = elements[rng.permutation(len(elements))[:_CANDIDATES]]
        for candidate in _with_powers(drawn):
            if 2 * len(group) > most:
                break
            larger = generated(group, [candidate, *generators], most)
            if larger is not None and len(larger) > len(group):
                group, generators = larger, [candidate, *generators]
        attempts.append(group)
    return max(attempts, key=lambda group: (-len(np.unique(group.min(axis=0))), len(group)))


def _with_powers(elements: Permutations) -> Iterable[np.ndarray]:
    """Those that move the most sites come first. A power may fit where its element does not."""
    sites = np.arange(elements.shape[1])
    powers = [elements]
    for _ in range(5):
        powers.append(np.take_along_axis(elements, powers[-1], axis=1))
    stacked = np.concatenate(powers)
    moved = (stacked != sites).sum(axis=1)
    order = np.argsort(-moved, kind="stable")[: np.count_nonzero(moved)]
    return stacked[order[: 2 * _CANDIDATES]]


def _random_products(generators: Sequence[np.ndarray]) -> Permutations:
    """The product replacement algorithm. A few generators join, in case all products are long."""
    rng = np.random.default_rng(0)
    pool = [*generators] * -(-10 // len(generators))
    products: list[np.ndarray] = []
    running = pool[0]
    for _ in range(20 * len(pool) + 200):
        first, second = rng.choice(len(pool), 2, replace=False)
        pool[first] = pool[first][pool[second]]
        running = running[pool[first]]
        products = [*products[-150:], running]
    return np.array([*products, *generators[:10]])


def _sites_differ(system: Hamiltonian) -> bool:
    """Whether numbers that every symmetry preserves tell all the sites apart."""
    n_sites, (first, second) = system.n_sites, system.pairs.T
    exchange, weights = system.exchange.reshape(-1, 9) / system.scale, _GENERIC[:9]
    forward, backward = exchange @ weights, exchange @ weights.reshape(3, 3).T.ravel()
    marks = system.field @ _GENERIC[9:] / system.scale
    for _ in range(4):
        heard = np.bincount(first, forward * np.cos(marks[second] + forward), n_sites)
        marks = (
            marks + heard + np.bincount(second, backward * np.cos(marks[first] + backward), n_sites)
        )
        if np.diff(np.sort(marks)).min(initial=1) > 1e-6:
            return True
    return False


def _generators(system: Hamiltonian) -> list[np.ndarray]:
    """BLISS colours vertices only, so a bond becomes a vertex, or two if J is not symmetric."""
    import igraph

    n_sites = system.n_sites
    present = np.abs(system.exchange).max(axis=(1, 2), initial=0) > TOLERANCE * system.scale
    pairs, exchange = system.pairs[present], system.exchange[present] / system.scale
    both = np.concatenate([exchange, exchange.swapaxes(1, 2)]).reshape(-1, 9)
    forward, backward = _classes(both).reshape(2, -1) + n_sites
    even = forward == backward
    plain = even & (forward == np.bincount(forward[even], minlength=1).argmax())
    colours, edges = [_classes(_on_sites(system) / system.scale)], [pairs[plain]]
    for chosen, ends in (even & ~plain, [forward]), (~even, [forward, backward]):
        path = [pairs[chosen, 0]]
        for end in ends:
            path.append(sum(map(len, colours)) + np.arange(chosen.sum()))
            colours.append(end[chosen])
        path.append(pairs[chosen, 1])
        edges += [np.column_stack(path[k : k + 2]) for k in range(len(path) - 1)]
    if system.terms:
        own, links = _term_vertices(system, sum(map(len, colours)))
        colours.append(own + max(part.max(initial=0) for part in colours) + 1)
        edges.append(links)
    graph = igraph.Graph(n=sum(map(len, colours)), edges=np.concatenate(edges).tolist())
    found = graph.automorphism_group(color=np.concatenate(colours).tolist())
    return [np.array(generator[:n_sites]) for generator in found]


def _term_vertices(
    system: Hamiltonian, start: int
) -> tuple[Int[np.ndarray, " vertices"], Int[np.ndarray, "edges 2"]]:
    """Colours and edges: a vertex for each monomial, joined to one for each of its factors."""
    weights = {
        monomial: weight.real / system.scale
        for monomial, weight in system.expanded_terms.items()
        if abs(weight) > TOLERANCE * system.scale
    }
    factors = sorted({factor for monomial in weights for factor in monomial})
    vertex = {factor: start + len(weights) + k for k, factor in enumerate(factors)}
    edges = [(start + k, vertex[factor]) for k, own in enumerate(weights) for factor in own]
    edges += [(factor[0], vertex[factor]) for factor in factors]
    kinds = _classes(np.array(list(weights.values()))[:, None])
    colours = [*kinds, *(len(weights) + index for _, index in factors)]
    return np.array(colours, np.int64), np.array(edges, np.int64).reshape(-1, 2)


def _classes(rows: Float[np.ndarray, "rows numbers"]) -> Int[np.ndarray, " rows"]:
    """Equal rows get equal numbers. Gaps part the values, since rounding could split equal ones."""
    values, places = np.unique(rows, return_inverse=True)
    levels = np.cumsum(np.diff(values, prepend=values[:1]) > TOLERANCE)[places].reshape(rows.shape)
    return np.unique(levels, axis=0, return_inverse=True)[1].ravel()
