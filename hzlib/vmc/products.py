"""Any sum of products of spins in a projected state, by sampling; and the state written out."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Complex, Float

from hzlib.ed.operators import Operator
from hzlib.network.block_state import site_turn
from hzlib.network.products import Factors, applied_to_vector
from hzlib.vmc.sampler import Sampler
from hzlib.vmc.state import Projection
from hzlib.vmc.statistics import ratio


def sampled_means(
    sampler: Sampler,
    projection: Projection,
    operators: Sequence[Sequence[tuple[complex, Factors]]],
    samples: int,
    rng: np.random.Generator,
) -> tuple[Complex[np.ndarray, " operators"], Float[np.ndarray, " operators"]]:
    """⟨O⟩ = Σ w (OΨ)(s) / Ψ(s) over Σ w, and its error, for operators in the input's frame.

    A string of the tree, moved by a random element, has the density Σ_g |ψ(g s)|². So the weight
    is w = |Ψ(s)|² over that, even for an O that the group changes.
    """
    sector, tensors, turn = (
        projection.sector,
        projection.tensors,
        site_turn(2, projection.rotation).conj().T,
    )
    strings = sampler.draw(tensors, sector, sampler.rounded(samples), rng)
    weights = np.abs(sampler.terms(tensors, sector, strings)[0] @ sector.characters.conj()) ** 2
    elements = rng.integers(len(sector.flips), size=len(strings))
    strings = np.take_along_axis(strings, sector.permutations[elements], 1)
    strings = strings ^ sector.flips[elements, None]
    own = sampler.log_amplitudes(tensors, sector, strings)
    ratios: dict[tuple[int, ...], np.ndarray] = {(): np.ones(len(strings), complex)}
    sums = np.zeros((len(strings), len(operators)), complex)
    for column, products in enumerate(operators):
        turned = [(w, {i: turn.conj().T @ m @ turn for i, m in of.items()}) for w, of in products]
        operator = Operator.of([2] * sampler.n_sites, turned).conserving(sector.modulus)
        for move, table in operator.tables.items():
            flipped = tuple(site for site, shift in zip(*move, strict=True) if shift)
            if flipped not in ratios:
                reached = strings ^ np.isin(np.arange(sampler.n_sites), flipped)
                with np.errstate(all="ignore"):
                    changes = np.exp(sampler.log_amplitudes(tensors, sector, reached) - own)
                ratios[flipped] = np.nan_to_num(changes, posinf=0, neginf=0)
            digits = strings[:, list(move.sites)].T.astype(int)
            sums[:, column] += weights * table[*digits] * ratios[flipped]
    (real, across), (imaginary, up) = ratio(sums.real, weights), ratio(sums.imag, weights)
    return real + 1j * imaginary, np.where(np.abs(imaginary) > 4 * up, np.hypot(across, up), across)


def projected_vector(projection: Projection) -> Complex[np.ndarray, " states"]:
    """Ψ with norm 1 in the input's frame. Site 0 is the slowest index."""
    sector, blocks = projection.sector, list(projection.blocks)
    tables = list(projection.tensors[: len(blocks)])
    for tensor, (left, right) in zip(
        projection.tensors[len(blocks) :], projection.children, strict=True
    ):
        blocks.append(blocks[left] + blocks[right])
        joined = tables[right] @ np.tensordot(tables[left], tensor, 1)
        tables.append(joined.reshape(-1, tensor.shape[2]))
    n_sites = len(blocks[-1])
    tree = tables[-1].reshape([2] * n_sites).transpose(np.argsort(blocks[-1]))
    state = np.zeros(tree.shape, complex)
    for permutation, flip, character in zip(*sector[:3], strict=True):
        state += np.conj(character) * (np.flip(tree) if flip else tree).transpose(
            np.argsort(permutation)
        )
    if sector.factor is not None:
        signs = np.ix_(*[[1, -1]] * n_sites)
        for i, j in zip(*np.triu_indices(n_sites, 1), strict=True):
            state *= np.exp(sector.factor[i, j] * signs[i] * signs[j])
    vector = state.ravel() * (
        np.bitwise_count(np.arange(state.size)) % sector.modulus == sector.downs
    )
    factors = dict.fromkeys(range(n_sites), site_turn(2, projection.rotation).conj().T)
    return applied_to_vector(factors, vector / np.linalg.norm(vector), [2] * n_sites)
