"""Coupling coefficients of angular momenta, exact in integers. Every argument is doubled: 2j, 2m.

The formulas are those of Varshalovich, Moskalev and Khersonskii (1988), chapters 8 to 10.
"""

from functools import lru_cache
from math import comb, sqrt


@lru_cache(maxsize=1 << 16)
def clebsch_gordan(j1: int, m1: int, j2: int, m2: int, j: int) -> float:
    """⟨j1 m1, j2 m2 | j, m1 + m2⟩, with Condon and Shortley's phases."""
    if not _is_triangle(j1, j2, j) or abs(m1) > j1 or abs(m2) > j2 or abs(m1 + m2) > j:
        return 0.0
    total, first, second = (j1 + j2 + j) // 2, (j1 - m1) // 2, (j2 + m2) // 2
    series = sum(
        (-1) ** z * comb(total - j, z) * comb(total - j2, first - z) * comb(total - j1, second - z)
        for z in range(min(total - j, first, second) + 1)
    )
    above = comb(j1, total - j) * comb(j2, total - j)
    below = comb(total + 1, total - j) * comb(j1, first) * comb(j2, second)
    return _signed_root(series, above, below * comb(j, (j - m1 - m2) // 2))


@lru_cache(maxsize=1 << 18)
def six_j(a: int, b: int, c: int, d: int, e: int, f: int) -> float:
    """{a b c; d e f}, by Racah's sum."""
    triads = (a, b, c), (a, e, f), (d, b, f), (d, e, c)
    if not all(_is_triangle(*triad) for triad in triads):
        return 0.0
    lows = [sum(triad) // 2 for triad in triads]
    highs = (a + b + d + e) // 2, (b + c + e + f) // 2, (a + c + d + f) // 2
    series = sum(
        (-1) ** t * (t + 1) * _multinomial(*(t - low for low in lows), *(top - t for top in highs))
        for t in range(max(lows), min(highs) + 1)
    )
    below = 1
    for low, triad in zip(lows, triads, strict=True):
        below *= (low + 1) * _multinomial(*(low - side for side in triad))
    return _signed_root(series, 1, below)


def nine_j(top: tuple[int, ...], middle: tuple[int, ...], bottom: tuple[int, ...]) -> float:
    """The symbol with these three rows."""
    (a, b, c), (d, e, f), (g, h, i) = top, middle, bottom
    return sum(
        (-1) ** x
        * (x + 1)
        * six_j(a, b, c, f, i, x)
        * six_j(d, e, f, b, x, h)
        * six_j(g, h, i, x, a, d)
        for x in range(max(abs(a - i), abs(d - h), abs(b - f)), min(a + i, d + h, b + f) + 1, 2)
    )


def _is_triangle(a: int, b: int, c: int) -> bool:
    return abs(a - b) <= c <= a + b and (a + b + c) % 2 == 0


def _multinomial(*parts: int) -> int:
    result, total = 1, 0
    for part in parts:
        total += part
        result *= comb(total, part)
    return result


def _signed_root(factor: int, above: int, below: int) -> float:
    """factor × √(above / below), with no overflow."""
    return sqrt(factor * factor * above / below) * (-1 if factor < 0 else 1)
