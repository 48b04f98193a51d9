"""The entries of `systems` that have `train: true`."""

import math
from collections.abc import Iterator, Mapping, Sequence

from hzlib.config.base import Section
from hzlib.config.campaign import Campaign
from hzlib.config.systems import SystemEntry
from hzlib.errors import HzlibError
from hzlib.store.digests import digest
from hzlib.systems.hamiltonian import Hamiltonian


class Family(Section):
    """One model to train."""

    entry: int  # its place in `systems`
    key: str  # a digest of its range and of all else that shapes its start
    points: tuple[str, ...]  # the `identity` of each
    refined: tuple[str, ...]  # those that finetune optimises further


def identity(system: Hamiltonian) -> str:
    return digest(system.sweep, system.fingerprint)


def without_flags(entries: Sequence[SystemEntry]) -> tuple[list[SystemEntry], list[int]]:
    """The entries with no key `train`, and the places of those where it was true."""
    plain, marked = list(entries), []
    for place, entry in enumerate(entries):
        if isinstance(entry, Mapping) and "train" in entry:
            if not isinstance(flag := entry["train"], bool):
                raise HzlibError(
                    f"`systems`, entry {place + 1}: `train` cannot be {flag!r}. Write true or "
                    "false; a family's settings go under `train.family`."
                )
            plain[place] = {key: value for key, value in entry.items() if key != "train"}
            marked += [place] * flag
    return plain, marked


def points_of(campaign: Campaign, entry: int) -> list[tuple[str, list[Hamiltonian]]]:
    """The tag and points of each family of one entry."""
    from hzlib.family.sweep import families_among
    from hzlib.systems.load import load_systems

    try:
        systems = load_systems([campaign.systems[entry]], campaign.read_options())
        return families_among(systems)
    except HzlibError as error:
        raise HzlibError(f"`systems`, entry {entry + 1}: {error}") from None


def planned(campaign: Campaign, marked: Sequence[int]) -> dict[str, Family]:
    """By tag. Refuses what no job could do."""
    families: dict[str, Family] = {}
    unused = list(campaign.train.family.refine)
    for entry in marked:
        for tag, points in points_of(campaign, entry):
            if tag.casefold() in map(str.casefold, families):
                raise HzlibError(
                    f"`systems`, entry {entry + 1}: two families are named {tag}. "
                    "Give each its own `tag`."
                )
            chosen = list(_chosen(points, campaign.train.family.refine))
            unused = [one for one in unused if all(one is not wish for wish, _ in chosen)]
            refined = tuple(identity(point) for _, point in chosen)
            own = {"key": _key(campaign, tag, points), "points": tuple(map(identity, points))}
            families[tag] = Family(entry=entry, refined=refined, **own)
    for wish in unused:
        raise HzlibError(
            f"`train.family.refine`: no point of a family has {wish}. Name swept values of an "
            "entry that has `train: true`, as in [{J2: 0.5}]."
        )
    return families


def _key(campaign: Campaign, tag: str, points: Sequence[Hamiltonian]) -> str:
    from hzlib.family.sweep import Sweep, check_family

    check_family(campaign.finetune)
    sweep = Sweep.of(tag, [point.in_sector(campaign.finetune.sz) for point in points])
    settings = campaign.train.family.model_dump(exclude={"steps", "refine"}, exclude_defaults=True)
    corners = [corner.fingerprint for corner in sweep.corners]
    return digest(tag, sweep.names, sweep.ranges, corners, campaign.seed, settings)


def _chosen(
    points: Sequence[Hamiltonian], wishes: Sequence[Mapping[str, float]]
) -> Iterator[tuple[Mapping[str, float], Hamiltonian]]:
    for wish in wishes:
        for point in points:
            values = [(point.parameters.get(name), wanted) for name, wanted in wish.items()]
            if all(isinstance(own, int | float) and math.isclose(own, at) for own, at in values):
                yield wish, point
