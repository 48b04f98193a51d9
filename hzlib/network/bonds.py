"""Splitting the centre at a bond: truncation, and subspace expansion by a random sketch.

The added states have no weight until the next node gives them some (McCulloch and Osborne,
arXiv:2403.00562), so expansion never changes the state.
"""

from typing import NamedTuple

import numpy as np

from hzlib.network.environments import LocalOperator
from hzlib.tensors.backend import Noise, double, namespace
from hzlib.tensors.blocks import Matrices, Space, count_states, norm
from hzlib.tensors.threads import each
from hzlib.tensors.truncation import SMALLEST_WEIGHT, Spectrum, widened

_OVERSAMPLE = 1.5


class Allowance(NamedTuple):
    """How large a bond may be: in multiplets, and in states.

    A full bond trades the share `traded` of its lightest multiplets for new ones. `cutoff` is the
    weight under which one is dropped, and `fill` makes the bond as large as it may be.
    """

    multiplets: int
    states: float = np.inf
    cutoff: float = SMALLEST_WEIGHT
    traded: float = 0.08
    fill: bool = False


class Split(NamedTuple):
    """matrices ≈ bond @ basis in each sector, with a bond of norm 1."""

    basis: Matrices
    bond: Matrices
    discarded_weight: float
    tail_weight: float = 0.0  # that of the lightest twelfth of a truncated bond
    marginal_weight: float = 0.0  # that of its lightest third
    held_back: bool = False  # whether the limit on the states left multiplets out


def split(
    local: LocalOperator,
    matrices: Matrices,
    allowance: Allowance,
    noise: Noise | None = None,
    limits: Space | None = None,
) -> Split:
    """Choose the basis of `local.leg`. With `noise` it is expanded, within `limits` if given."""
    group, xp = local.operator.group, namespace(next(iter(matrices.values())))
    room = local.fusion.space
    if limits is not None:
        room = {
            sector: min(size, limits[sector]) for sector, size in room.items() if sector in limits
        }
    most = min(allowance.multiplets, sum(room.values()))
    fits = most == sum(room.values()) and count_states(group, room) <= allowance.states
    if (
        noise
        and fits
        and (allowance.fill or most <= 4)
        and room.items() <= local.fusion.space.items()
    ):
        basis = {sector: xp.eye(room[sector]) for sector in sorted(room)}
        return Split(basis, {one: matrices[one] for one in basis if one in matrices}, 0.0)

    spectrum = Spectrum(matrices)
    weights = spectrum.weights / spectrum.weights.sum()
    floor = allowance.cutoff * spectrum.weights.sum()
    wanted = max(1, int(np.count_nonzero(weights > allowance.cutoff)))
    total, states = min(most, wanted), allowance.states
    if noise:
        crowded = wanted >= sum(local.space.values())
        total = most if allowance.fill else min(most, int(wanted * (1.7 if crowded else 1.2)) + 3)
    is_full = not fits and total == allowance.multiplets
    share = 1 - allowance.traded if noise and not fits else 1
    count = max(1, min(wanted, int(share * total) if is_full else total))
    kept, lost = spectrum.heaviest(group, count, share * states, floor)
    if not kept:  # the heaviest multiplet stays, even if it alone is more than is allowed
        kept, lost = spectrum.heaviest(group, 1, floor=0)
    count, basis = sum(kept.values()), spectrum.basis(kept)
    products = each(
        lambda sector: double(matrices[sector]) @ basis[sector].conj().T,
        list(basis),
        lambda sector: 2 * matrices[sector].size * len(basis[sector]),
    )
    bond = dict(zip(basis, products, strict=True))
    length = norm(bond.values())
    bond = {sector: matrix * (1 / length) for sector, matrix in bond.items()}

    free = {one: size - kept.get(one, 0) for one, size in room.items() if size > kept.get(one, 0)}
    states -= count_states(group, kept)
    if noise and free and total > count and states > 0:
        scale = _OVERSAMPLE * (total - count) / (count + len(free))
        widths = {
            sector: 2
            + min(size, total if allowance.fill else int(scale * (kept.get(sector, 0) + 1)))
            for sector, size in free.items()
        }
        sketch = local.sketch(matrices, widths, noise)
        basis = widened(
            group, basis, spectrum.complements(kept), sketch, free, total - count, states, noise
        )
        for sector, matrix in bond.items():
            if added := len(basis[sector]) - matrix.shape[1]:
                bond[sector] = xp.concatenate([matrix, xp.zeros((len(matrix), added))], axis=1)
    lost /= spectrum.weights.sum()
    if fits:
        return Split(basis, bond, lost)
    tail, third = (
        float(weights[int(part * len(weights)) :].clip(0).sum()) for part in (11 / 12, 2 / 3)
    )
    size = count_states(group, {sector: len(rows) for sector, rows in basis.items()})
    return Split(
        basis, bond, lost, tail, third, size > 0.95 * allowance.states - group.dimension(max(basis))
    )
