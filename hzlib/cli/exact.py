"""hzlib exact."""

import time
from typing import TYPE_CHECKING, Any

from hzlib.cli.common import AsJson, Inputs, States, Sz, print_rows, read_inputs, with_read_options
from hzlib.config.systems import ReadOptions

if TYPE_CHECKING:
    from hzlib.systems.hamiltonian import Hamiltonian


@with_read_options
def exact(
    inputs: Inputs,
    *,
    options: ReadOptions,
    as_json: AsJson = False,
    states: States = None,
    sz: Sz = None,
) -> None:
    """Diagonalise exactly, up to 24 spins (26 if S_z is conserved)."""
    from hzlib.ed.exact import searches_of_parts
    from hzlib.progress import counted, start_logging

    systems = read_inputs(inputs, options, sz)
    for system in systems:
        searches_of_parts(system, states or 1)
    start_logging(None)
    rows = counted((_row(system, states) for system in systems), "exact", len(systems))
    if not as_json:
        # The warnings are already on standard error, and the error is always 0.
        rows = (row | {"warnings": None, "energy_error": None} for row in rows)
    print_rows(rows, as_json)


def _row(system: "Hamiltonian", states: int | None) -> dict[str, Any]:
    from hzlib.ed.exact import lowest_energies

    start = time.perf_counter()
    energies = lowest_energies(system, states or 1)
    energy = float(energies[0])
    reference = system.reference.energy if system.reference else None
    row = {
        "tag": system.tag,
        "n_sites": system.n_sites,
        "energy": energy,
        "energy_error": 0.0,
        "energy_per_site": energy / system.n_sites,
        "reference_energy": reference,
        "relative_gap": (energy - reference) / abs(reference) if reference else None,
        "seconds": time.perf_counter() - start,
        "warnings": "; ".join(system.warnings),
    }
    if system.sz is not None:
        row["sz"] = system.sz
    if system.cut_offset is not None:
        row["cut"] = system.cut_offset - energy
    if states:
        row["energies"] = energies
    return {"tag": system.tag} | dict(system.parameters) | row
