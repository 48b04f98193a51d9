"""Hamiltonians from arrays, graphs, lattice specs and files."""

from collections.abc import Iterator, Mapping
from typing import Any

from hzlib.api.arguments import settings_of
from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError
from hzlib.systems.entries import is_written_out
from hzlib.systems.formats.specs import parse_line
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems
from hzlib.systems.names import listed, suggestion


def hamiltonians(source: Any = None, /, **keys: Any) -> list[Hamiltonian]:
    """Every system of a file, a glob, a lattice spec, a graph, a mapping, or a list of these.

    Keywords are reading options, or the keys of a lattice spec or of the native format:

        hamiltonians("chain:16,periodic,tfi", h=np.linspace(0.1, 1, 10))
        hamiltonians("instances/*.csv", duplicates="once")
    """
    reading = {name: keys.pop(name) for name in ReadOptions.model_fields if name in keys}
    if source is None and not keys:
        raise HzlibError('Give a file, a graph, a spec such as "chain:8", or arrays by keyword.')
    if keys:
        source = _keys_of(source, keys) | keys
    entries = list(source) if isinstance(source, list | tuple | Iterator) else [source]
    return load_systems(entries, settings_of(ReadOptions, **reading))


def hamiltonian(source: Any = None, /, **keys: Any) -> Hamiltonian:
    """One system, H = Σ_{i<j} S_iᵀ J_ij S_j + Σ_i h_i·S_i + offset, with S = σ/2.

    It takes what `hamiltonians` takes:

        hamiltonian("square:4x4,periodic,j1j2", J2=0.5)
        hamiltonian(n_sites=2, exchange=[[0, 1, 1.0]], field=0.1)
        hamiltonian(J=dense_couplings, h=fields)
        hamiltonian(networkx.petersen_graph(), default_weight=1)
        hamiltonian("bonds.csv")
    """
    systems = hamiltonians(source, **keys)
    if len(systems) != 1:
        tags = listed([system.tag for system in systems], 3)
        raise HzlibError(
            f"One system is needed, and there are {len(systems)} ({tags}). hzlib.hamiltonians "
            "returns them all, and `key` picks one from a file."
        )
    return systems[0]


def _keys_of(source: Any, added: Mapping[str, Any]) -> dict[str, Any]:
    if source is None or isinstance(source, Mapping):
        return dict(source or {})
    if is_written_out(source) and not source.lstrip().startswith("{"):
        return parse_line(source.strip())
    name, options = next(iter(added)), ReadOptions.model_fields
    raise HzlibError(
        f"{name}: only a lattice spec or a mapping takes further keys.{suggestion(name, options)} "
        f"A file or a graph takes {listed(options)}."
    )
