"""hzlib inspect."""

import json
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from hzlib.cli.common import AsJson, Inputs, printable, read_inputs, with_read_options
from hzlib.config.systems import ReadOptions

if TYPE_CHECKING:
    from hzlib.systems.hamiltonian import Hamiltonian

_SHOWN = 4


@with_read_options
def inspect(inputs: Inputs, *, options: ReadOptions, as_json: AsJson = False) -> None:
    """Show what was read: the Hamiltonian, and every factor that was applied."""
    from hzlib.systems.formats.native import to_native

    for index, system in enumerate(read_inputs(inputs, options)):
        if as_json:
            print(json.dumps(to_native(system)))
            continue
        print("\n" * (index > 0) + printable(system.tag))
        for name, text in _facts(system):
            print(f"  {name:<12}{printable(text)}")


def _facts(system: "Hamiltonian") -> Iterator[tuple[str, str]]:
    from hzlib.systems.names import listed

    labels = system.nodes or range(system.n_sites)
    yield "sites", f"{system.n_sites}, in this order: {listed(labels, 8)}"
    yield "spins", _spins(system)
    yield "bonds", f"{len(system.pairs)}{_bond_kinds(system)}"
    for (i, j), coupling in zip(system.pairs[:_SHOWN], system.exchange, strict=False):
        yield "", f"J[{labels[i]}, {labels[j]}] = {_coupling(coupling)}"
    if len(system.pairs) > _SHOWN:
        yield "", "..."
    yield from _on_sites("fields", "h", system.field, labels)
    if system.single_ion.any():
        yield from _on_sites("single-ion", "A", system.single_ion, labels)
    if system.terms:
        kinds = Counter(term.name for term in system.terms)
        yield "terms", listed([f"{count} of {name}" for name, count in kinds.items()], 8)
        for coefficient, name, sites in system.terms[:_SHOWN]:
            yield "", f"{coefficient:.10g} × {name}({listed(labels[site] for site in sites)})"
        if len(system.terms) > _SHOWN:
            yield "", "..."
    if system.offset:
        yield "offset", _numbers(system.offset)
    if system.sz is not None:
        yield "sector", f"total S_z = {system.sz:g}"
    if system.cut_offset is not None:
        yield "cut", f"{_numbers(system.cut_offset)} − energy"
    if system.reference:
        credit = ", ".join(filter(None, (system.reference.kind, system.reference.source)))
        yield "reference", f"{system.reference.energy!r} {f'({credit})' * bool(credit)}".strip()
    if system.units:
        yield "units", system.units
    if system.parameters:
        yield "swept", ", ".join(f"{key} = {value}" for key, value in system.parameters.items())
    for index, note in enumerate(system.conventions):
        yield "" if index else "convention", note
    parts = ["Σ_{i<j} S_iᵀ J[i, j] S_j", "Σ h[i]·S_i"]
    parts += ["Σ S_iᵀ A[i] S_i"] * bool(system.single_ion.any()) + ["terms"] * bool(system.terms)
    halves = ", with S = σ/2" * bool((system.spins == 0.5).all())
    yield "shown as", f"H = {' + '.join(parts)} + offset{halves}"


def _spins(system: "Hamiltonian") -> str:
    counts = sorted(Counter(system.spins.tolist()).items())
    if len(counts) == 1:
        return f"{Fraction(counts[0][0])} on every site"
    return ", ".join(f"{Fraction(spin)} on {count}" for spin, count in counts) + " of the sites"


def _on_sites(name: str, symbol: str, values: Any, labels: Any) -> Iterator[tuple[str, str]]:
    present = values.reshape(len(values), -1).any(axis=1).nonzero()[0]
    if (values == values[0]).all():
        yield name, f"{_numbers(values[0])} on every site" if len(present) else "none"
        return
    yield name, f"on {len(present)} of the sites"
    for site in present[:_SHOWN]:
        yield "", f"{symbol}[{labels[site]}] = {_numbers(values[site])}"
    if len(present) > _SHOWN:
        yield "", "..."


def _bond_kinds(system: "Hamiltonian") -> str:
    if not len(system.pairs):
        return ""
    entries = system.exchange[system.exchange != 0]
    span = f", entries from {entries.min():.6g} to {entries.max():.6g}" if len(entries) else ""
    return span + ("; total S_z is conserved" if system.conserves_sz else "")


def _coupling(matrix: Any) -> str:
    diagonal = matrix.diagonal()
    if (matrix != 0).sum() > (diagonal != 0).sum():
        return _numbers(matrix)
    return _numbers(diagonal[0] if (diagonal == diagonal[0]).all() else diagonal)


def _numbers(values: Any) -> str:
    if isinstance(values, float):
        return f"{values + 0.0:.10g}"
    return f"[{', '.join(map(_numbers, values))}]"
