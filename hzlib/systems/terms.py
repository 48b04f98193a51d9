"""Terms beyond pairs and fields: products of spin operators, kept by name."""

import itertools
import math
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.systems import limits
from hzlib.systems.formats import values
from hzlib.systems.names import BadInput, plain, quoted, suggestion, within

Product = tuple[complex, tuple[tuple[int, int], ...]]
"""A coefficient, and the (site, axis) of each factor in the order written."""

SCALARS = {"dot": 2, "biquadratic": 2, "chirality": 3, "dot_dot": 4}
"""The terms that no rotation of all spins changes, and the number of their sites."""
_LETTERS: dict[str, tuple[complex, ...]] = {
    "x": (1, 0, 0),
    "y": (0, 1, 0),
    "z": (0, 0, 1),
    "+": (1, 1j, 0),
    "-": (1, -1j, 0),
}


class Term(NamedTuple):
    """`coefficient` × the operator `name` on `sites`; the coefficient may be complex.

    The name has one of x y z + - for each site, or is `dot` S_i·S_j, `biquadratic` (S_i·S_j)²,
    `chirality` S_i·(S_j × S_k) or `dot_dot` (S_i·S_j)(S_k·S_l). A site may repeat.
    """

    coefficient: complex
    name: str
    sites: tuple[int, ...]

    @property
    def degree(self) -> int:
        """The number of spin operators that are multiplied."""
        return 4 if self.name == "biquadratic" else len(self.sites)

    def scaled(self, factor: float) -> "Term":
        return self._replace(coefficient=self.coefficient * factor)

    def moved(self, places: Any) -> "Term":
        """The same term with each site s replaced by places[s]."""
        return self._replace(sites=tuple(int(places[site]) for site in self.sites))


def read_terms(rows: Any, n_sites: int) -> tuple[Term, ...]:
    """Checked terms from rows [coefficient, name, [sites]]. Their sum need not be Hermitian."""
    rows = values.rows_of(rows, "[coefficient, name, [sites]] rows")
    limits.check(len(rows), limits.TERMS, "terms")
    return tuple(values.each(lambda row: _read_term(row, n_sites), rows, "row {}".format))


def _read_term(row: Any, n_sites: int) -> Term:
    if not values.is_list(row) or len(row) != 3 or not isinstance(row[1], str):
        raise BadInput(
            f"{quoted(row)} is not a row [coefficient, name, [sites]], such as "
            '[0.5, "zxz", [0, 1, 2]].'
        )
    coefficient, name = values.complex_number(row[0]), _proper_name(row[1])
    sites = tuple(map(values.integer, row[2] if values.is_list(row[2]) else [row[2]]))
    wanted = SCALARS.get(name, len(name))
    if len(sites) != wanted:
        raise BadInput(f"{quoted(name)} acts on {wanted} sites, but the row lists {len(sites)}.")
    for site in sites:
        if not 0 <= site < n_sites:
            raise BadInput(
                f"site {site} is out of range: the {n_sites} sites are numbered from 0 to "
                f"{n_sites - 1}. Correct the index or n_sites."
            )
    return Term(coefficient if coefficient.imag else coefficient.real, name, sites)


@cache
def _proper_name(written: str) -> str:
    letters = "".join(written.lower().split()).translate(values.SPELLINGS)
    if letters and set(letters) <= set(_LETTERS):
        with within(quoted(written)):
            limits.check(len(letters), limits.FACTORS, "factors in one term")
            count = 2 ** (letters.count("+") + letters.count("-"))
            limits.check(count, limits.PRODUCTS, "products of x, y and z in one term")
        return letters
    for name in SCALARS:
        if plain(name) == plain(written):
            return name
    raise BadInput(
        f"{quoted(written)} does not name a term.{suggestion(written, SCALARS)} Give one of "
        f"x y z + - for each site, or one of {', '.join(SCALARS)}."
    )


def products(term: Term) -> list[Product]:
    """The term as a sum of products of Sx, Sy and Sz, whose axes are 0, 1 and 2."""
    sites = term.sites * 2 if term.name == "biquadratic" else term.sites
    return [
        (complex(term.coefficient * weight), tuple(zip(sites, axes, strict=True)))
        for weight, axes in _axes(term.name)
    ]


@cache
def _axes(name: str) -> list[tuple[complex, tuple[int, ...]]]:
    if name == "dot":
        return [(1, (a, a)) for a in range(3)]
    if name == "chirality":
        orders = itertools.permutations(range(3))
        return [(1 if (b - a) % 3 == 1 else -1, (a, b, c)) for a, b, c in orders]
    if name in SCALARS:
        return [(1, (a, a, b, b)) for a in range(3) for b in range(3)]
    return multiplied_out([_LETTERS[letter] for letter in name])


def multiplied_out(vectors: Iterable[Any]) -> list[tuple[complex, tuple[int, ...]]]:
    """Π_k (Σ_a vectors[k][a] e_a) as (weight, indices), without the zeros."""
    choices = [[(a, weight) for a, weight in enumerate(vector) if weight] for vector in vectors]
    limits.check(math.prod(map(len, choices)), limits.PRODUCTS, "products in one term")
    return [
        (math.prod(weight for _, weight in chosen), tuple(a for a, _ in chosen))
        for chosen in itertools.product(*choices)
    ]


def adjoint(term: Term) -> Term:
    """The Hermitian conjugate: the factors in reverse, which changes the sign of a chirality."""
    name = (
        term.name if term.name in SCALARS else term.name[::-1].translate(str.maketrans("+-", "-+"))
    )
    sign = -1 if term.name == "chirality" else 1
    return Term(sign * term.coefficient.conjugate(), name, term.sites[::-1])


def rotated_terms(
    terms: Iterable[Term], rotations: Float[np.ndarray, "sites 3 3"]
) -> tuple[Term, ...]:
    """The terms in the spins S′_i = R_i S_i. A scalar stays whole if its sites turn alike."""
    turned: list[Term] = []
    for term in terms:
        own = rotations[list(term.sites)]
        if (own == (own[0] if term.name in SCALARS else np.eye(3))).all():
            turned.append(term)
            continue
        sums: dict[tuple[int, ...], complex] = {}
        for coefficient, factors in products(term):
            columns = np.array([rotations[site][:, axis] for site, axis in factors])
            # Rounding in a rotation that only permutes the axes would triple every factor.
            for weight, axes in multiplied_out(np.where(np.abs(columns) > 1e-15, columns, 0)):
                sums[axes] = sums.get(axes, 0) + coefficient * weight
        sites = tuple(site for site, _ in factors)
        turned += [
            Term(total, "".join("xyz"[a] for a in axes), sites)
            for axes, total in sums.items()
            if abs(total) > 1e-15 * abs(term.coefficient)
        ]
    return tuple(turned)


def term_rows(terms: Iterable[Term]) -> list[list[Any]]:
    """Rows of JSON values for `read_terms`; a complex coefficient is [real, imaginary]."""
    return [
        [[value.real, value.imag] if value.imag else value.real, name, list(sites)]
        for value, name, sites in terms
    ]
