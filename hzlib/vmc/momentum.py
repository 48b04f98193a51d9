"""The elements that keep a momentum, and the subgroups that reach larger representations."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Complex, Int

from hzlib.systems.automorphisms import Permutations, generated
from hzlib.systems.characters import abelian_subgroup, characters, conjugations, places_in

Characters = Complex[np.ndarray, "sectors elements"]


def little_group(
    group: Permutations, core: Permutations, phases: Complex[np.ndarray, " core"]
) -> Permutations:
    """The elements that keep the subgroup `core`, and this character of it.

    Small lattices have accidental symmetries, which need not take translations to translations.
    """
    places = conjugations(group, core)
    return group[(places >= 0).all(axis=1) & (np.abs(phases[places] - phases).max(axis=1) < 1e-9)]


def extensions(group: Permutations, core: Permutations, phases: np.ndarray) -> Characters:
    """The characters of `group` that are `phases` on its subgroup `core`."""
    table = characters(group)
    return table[np.abs(table[:, places_in(group, core)] - phases).max(axis=1) < 1e-9]


def larger_representations(
    group: Permutations, core: Permutations, wanted: np.ndarray | None, *, real: bool
) -> Iterator[tuple[Int[np.ndarray, " elements"], Characters]]:
    """Subgroups, as places in `group`, with characters that no character of `group` extends.

    A state of a larger representation is an eigenvector of an abelian subgroup `core`, with the
    character `wanted` if that is given. Of the characters that the group makes of each other, or
    that a `real` H does by conjugation, only one is given.
    """
    core = core if len(core) > 1 else abelian_subgroup(group, core, len(group))
    places = conjugations(group, core)
    places = np.unique(places[(places >= 0).all(axis=1)], axis=0)
    seen = np.zeros((0, len(core)))
    for phases in characters(core) if wanted is None else [wanted]:
        if (np.abs(seen - phases).max(axis=1) < 1e-9).any():
            continue
        seen = np.vstack([seen, phases[places], *([phases[places].conj()] if real else [])])
        little = little_group(group, core, phases)
        table = extensions(little, core, phases)
        if len(little) < len(group) and len(table):
            yield places_in(group, little), table
        if len(table) * len(core) < len(little):
            # As for the E states of a square, the rotation of highest order tells the rest apart.
            cycles = (generated(core, [element], len(little)) for element in little)
            cyclic = max((one for one in cycles if one is not None), key=len)
            rows, known = extensions(cyclic, core, phases), table[:, places_in(little, cyclic)]
            for row in rows:
                if not (np.abs(known - row).max(axis=1) < 1e-9).any():
                    known = np.vstack([known, row.conj() if real else row])
                    yield places_in(group, cyclic), row[None]
