"""From a reader's bonds and what its file states besides (spin, units, size) to a system."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.systems.bonds import Place
from hzlib.systems.conventions import Convention, convention_of, zeeman
from hzlib.systems.formats import extent, onsite, unknown
from hzlib.systems.formats.description import DESCRIPTION, assemble, described, site_labels
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, plain, within
from hzlib.systems.unit_cell import UnitCell
from hzlib.systems.units import DEFAULT_G

ON_SITES = ("spin", "field", "single_ion", "B", "g")
_SYNONYMS = {"spins": "spin", "S": "spin", "h": "field", "h_field": "field", "unit": "units"}
NAMES = {name: name for name in (*ON_SITES, *extent.KEYS, "convention", *DESCRIPTION)} | _SYNONYMS
KEYS = {plain(spelling): name for spelling, name in NAMES.items()}
"""The proper name of each statement, by its plain spelling."""


def finished(
    cell: UnitCell,
    keys: Mapping[str, Any],
    options: ReadOptions,
    place: Place,
    source: str,
    notes: Sequence[str] = (),
    /,
    **rest: Any,
) -> Hamiltonian:
    """The system with `keys` applied, and tiled if the cell has axes.

    `cell.on_sites` has what the file gives site by site, under the names of `ON_SITES`; NaN is a
    spin or g that it does not give. `place` says where a bond stands, and `rest` describes.
    """
    cell = cell.each_bond_once(place, options.duplicates)
    convention = convention_of(keys.get("convention", options.convention))
    arguments = described(keys) | rest
    on_sites, magnetic = _on_sites(cell, keys, options, convention, arguments.get("units", ""))
    cell.exchange[:] *= convention.exchange
    terms = tuple(term.scaled(convention.operator**term.degree) for term in cell.terms)
    cell = dataclasses.replace(cell, terms=terms, on_sites=on_sites)
    notes = [f"{source}: {convention.note}", *notes, *magnetic]
    if cell.axes:
        supercell = extent.read_supercell(_extent(cell, keys, options), cell.axes)
        parts = cell.tiled(supercell)
        notes.append(f"unit cell: {supercell.describe(cell.n_sites)}")
    else:
        _refuse_extent(keys, options)
        parts = {"n_sites": cell.n_sites, "pairs": cell.ends, "exchange": cell.exchange}
        parts |= on_sites | {"terms": terms, "positions": cell.positions}
        parts["nodes"] = None if cell.labels is None else site_labels(cell.labels)
    warnings = (*arguments.pop("warnings", ()), *parts.pop("warnings", ()))
    parts |= {"conventions": tuple(notes), "warnings": warnings}
    return assemble(**parts | arguments)


def _extent(cell: UnitCell, keys: Mapping[str, Any], options: ReadOptions) -> dict[str, Any]:
    """The options take the place of what the file says."""
    chosen = {name: keys[name] for name in extent.KEYS if name in keys}
    if options.size or options.cluster:
        if "cluster" in chosen:
            chosen.setdefault("periodic", True)
        chosen = {name: value for name, value in chosen.items() if name not in ("size", "cluster")}
    chosen |= {
        name: own for name in ("size", "cluster", "periodic") if (own := getattr(options, name))
    }
    if not chosen.keys() & {"size", "cluster"}:
        if cell.shifts.any() or any(shifts.any() for shifts in cell.term_shifts):
            raise BadInput(
                "this is a unit cell with bonds to other cells. Say how many to take, with --size "
                f"{'x'.join('2' * cell.axes)} or --cluster, and which sides wrap round, with "
                "--periodic (in a file or config: `size`, `cluster`, `periodic`)."
            )
        chosen["size"] = 1
    return chosen


def _refuse_extent(keys: Mapping[str, Any], options: ReadOptions) -> None:
    what = "a system that lists all its bonds"
    unknown.refuse_options(options, what, "size", "cluster", "periodic")
    for name in extent.KEYS:
        if name in keys:
            raise BadInput(
                f"{name!r} would have no effect on {what}. Give a unit cell or a lattice spec, or "
                f"list the bonds that wrap round and pass --ignore {name} (in a config: `ignore`)."
            )


def _on_sites(
    cell: UnitCell,
    keys: Mapping[str, Any],
    options: ReadOptions,
    convention: Convention,
    units: str,
) -> tuple[dict[str, Any], list[str]]:
    """A site's own spin or g replaces the one for all sites; fields and anisotropies add up."""
    n_sites, own = cell.n_sites, cell.on_sites
    readers = {"field": onsite.field, "B": onsite.field, "single_ion": onsite.single_ion}
    sums = {}
    for name, read in readers.items():
        with within(name):
            sums[name] = read(keys.get(name, 0), n_sites)
        if name in own:
            sums[name] = sums[name] + own[name]
    with within("g"):
        g = onsite.g_tensors(keys.get("g", DEFAULT_G), n_sites)
        g = _replaced(g, own.get("g"), "g" in keys)
    spins = spins_of(cell, keys, options)
    convention.check_spins(spins)
    field, notes = convention.operator * sums["field"], []
    if sums["B"].any():
        magnetic, note = zeeman(sums["B"], g, units)
        field, notes = field + magnetic, [note]
    single_ion = convention.operator**2 * sums["single_ion"] if sums["single_ion"].any() else 0.0
    return {"field": field, "spins": spins, "single_ion": single_ion, "g": g}, notes


def spins_of(cell: UnitCell, keys: Mapping[str, Any], options: ReadOptions) -> np.ndarray:
    """`--spin` gives the spins that the file does not, and may not contradict it."""
    with within("spin"):
        stated = np.full(cell.n_sites, np.nan)
        if "spin" in keys:
            stated = onsite.spins(keys["spin"], cell.n_sites, cell.labels)
        stated = _replaced(stated, cell.on_sites.get("spin"), "spin" in keys)
    if options.spin is None:
        return np.nan_to_num(stated, nan=0.5)
    with within("--spin"):
        given = onsite.spins(options.spin, cell.n_sites, cell.labels)
        return _replaced(given, stated, True)


def _replaced(usual: np.ndarray, own: np.ndarray | None, is_given: bool) -> np.ndarray:
    if own is None:
        return usual
    if is_given and not np.isnan(own).any() and (own != usual).any():
        raise BadInput("this has no effect, for the file gives each site its own. Keep one.")
    return np.where(np.isnan(own), usual, own)
