"""Terms in an orthogonal Hermitian basis, in which equal operators have equal coefficients.

Each site has the basis `Site.multipoles`. A sum of terms is Hermitian if its coefficients are
real, and its norm and its commutator with the total spin are read off them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache, reduce

import numpy as np
from jaxtyping import Float

from hzlib.systems.names import BadInput, quoted
from hzlib.systems.spin import Site
from hzlib.systems.terms import Product, Term, multiplied_out, products, term_rows

Monomial = tuple[tuple[int, int], ...]
"""The (site, index of its multipole) of each factor, by ascending site. Index 0 is left out."""
Expansion = dict[Monomial, complex]
Spins = Float[np.ndarray, " sites"]

_ROUNDING = 1e-12


def expansion(terms: Iterable[Term], spins: Spins) -> Expansion:
    """The coefficients of the sum of `terms`."""
    total: Expansion = defaultdict(complex)
    for term in terms:
        sites, shape = _shape(term, spins)
        for monomial, weight in shape.items():
            total[tuple((sites[k], index) for k, index in monomial)] += term.coefficient * weight
    return dict(total)


def _shape(term: Term, spins: Spins) -> tuple[list[int], Expansion]:
    """The term's sites in order, and its expansion over their ranks with coefficient 1."""
    sites = sorted(set(term.sites))
    ranks = tuple(map(sites.index, term.sites))
    return sites, _unit_expansion(term.name, ranks, tuple(spins[sites].tolist()))


@lru_cache(maxsize=4096)
def _unit_expansion(name: str, sites: tuple[int, ...], spins: tuple[float, ...]) -> Expansion:
    total: Expansion = defaultdict(complex)
    for coefficient, factors in products(Term(1, name, sites)):
        axes: list[list[int]] = [[] for _ in spins]
        for site, axis in factors:
            axes[site].append(axis)
        vectors = [_components(spin, tuple(own)) for spin, own in zip(spins, axes, strict=True)]
        for weight, indices in multiplied_out(vectors):
            total[tuple(pair for pair in enumerate(indices) if pair[1])] += coefficient * weight
    floor = _ROUNDING * max(1, *map(abs, total.values()))
    return {monomial: weight for monomial, weight in total.items() if abs(weight) > floor}


@lru_cache(maxsize=4096)
def _components(spin: float, axes: tuple[int, ...]) -> list[complex]:
    """A product of one site's Sx, Sy and Sz in its multipoles."""
    if len(axes) == 1:
        return [complex(index == axes[0] + 1) for index in range(4)]
    site = Site(spin)
    return _projected(site, len(axes), reduce(np.matmul, site.operators[list(axes)]))


def _projected(site: Site, rank: int, operator: np.ndarray) -> list[complex]:
    basis = site.multipoles(rank)
    overlaps = np.einsum("kab,ba->k", basis, operator) / np.einsum("kab,kba->k", basis, basis).real
    parts = overlaps.view(np.float64)
    parts[np.abs(parts) < _ROUNDING * max(1, np.abs(parts).max())] = 0
    return overlaps.tolist()


def commutator(operator: Mapping[Monomial, complex], spins: Spins, axis: int) -> Expansion:
    """i [Σ_j S_j^axis, operator], which is real if the operator is Hermitian."""
    total: Expansion = defaultdict(complex)
    for monomial, coefficient in operator.items():
        for k, (site, index) in enumerate(monomial):
            for image, weight in _turned(float(spins[site]), index, axis):
                total[(*monomial[:k], (site, image), *monomial[k + 1 :])] += coefficient * weight
    return dict(total)


@cache
def _turned(spin: float, index: int, axis: int) -> list[tuple[int, complex]]:
    site, rank = Site(spin), int(np.sqrt(index))
    generator, multipole = site.operators[axis], site.multipoles(rank)[index]
    weights = _projected(site, rank, 1j * (generator @ multipole - multipole @ generator))
    return [(image, weight) for image, weight in enumerate(weights) if weight]


def non_hermitian_part(terms: Iterable[Term], spins: Spins) -> Term | None:
    """A term whose conjugate the sum lacks; None if the sum is Hermitian."""
    suspects = [term for term in terms if not _is_hermitian(term, spins)]
    parts = [expansion([term], spins) for term in suspects]
    sums: dict[Monomial, float] = defaultdict(float)
    sizes: dict[Monomial, float] = defaultdict(float)
    for part in parts:
        for monomial, coefficient in part.items():
            sums[monomial] += coefficient.imag
            sizes[monomial] += abs(coefficient)
    for term, part in zip(suspects, parts, strict=True):
        if any(abs(sums[monomial]) > 100 * _ROUNDING * sizes[monomial] for monomial in part):
            return term
    return None


def _is_hermitian(term: Term, spins: Spins) -> bool:
    weights = [term.coefficient * weight for weight in _shape(term, spins)[1].values()]
    return all(abs(weight.imag) <= _ROUNDING * abs(weight) for weight in weights)


def split_quadratic(terms: Iterable[Term], spins: Spins) -> tuple[list[Product], tuple[Term, ...]]:
    """The products of at most two spin operators in a Hermitian sum, and the terms that remain."""
    terms = [term for term in terms if term.coefficient]
    lacking = non_hermitian_part(terms, spins)
    if lacking:
        raise BadInput(
            f"the sum is not Hermitian: {quoted(term_rows([lacking])[0])} lacks its conjugate. "
            "Add that as a row of its own.",
            "terms",
        )
    forms = [_quadratic_form(term, spins) for term in terms]
    quadratic = [term for term, form in zip(terms, forms, strict=True) if form is not None]
    if non_hermitian_part(quadratic, spins):
        # Their imaginary part cancels that of a longer term, so they stay with it.
        hermitian = (_is_hermitian(term, spins) for term in terms)
        forms = [form if real else None for form, real in zip(forms, hermitian, strict=True)]
    rest = tuple(term for term, form in zip(terms, forms, strict=True) if form is None)
    return [product for form in forms for product in form or ()], rest


def _quadratic_form(term: Term, spins: Spins) -> list[Product] | None:
    """Longer products shrink on small spins: on spins ½, (S_i·S_j)² = 3/16 − S_i·S_j / 2."""
    if term.degree <= 2:
        return products(term)
    sites, shape = _shape(term, spins)
    if any(len(monomial) > 2 or any(index > 3 for _, index in monomial) for monomial in shape):
        return None
    return [
        (term.coefficient * weight, tuple((sites[k], index - 1) for k, index in monomial))
        for monomial, weight in shape.items()
    ]
