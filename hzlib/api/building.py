"""Hamiltonians from arrays, graphs, lattice specs and files."""

from collections.abc import Iterator, Mapping
from typing import Any

from hzlib.api.arguments import settings_of
from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError
from hzlib.systems.entries import is_written_out
from hzlib.systems.formats.qiskit import is_paulis
from hzlib.systems.formats.specs import parse_line
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.load import load_systems
from hzlib.systems.names import listed, suggestion

# Options for a file, and keys of a spec or of the native format.
_ALSO_KEYS = {"spin", "size", "cluster", "periodic", "coupling"}


def hamiltonians(source: Any = None, /, **keys: Any) -> list[Hamiltonian]:
    """Every system of a file, a glob, a lattice spec, a graph, an operator or a mapping, or a list.

    Keywords are reading options, or the keys of a lattice spec or of the native format:

        hamiltonians("chain:16,periodic,tfi", h=np.linspace(0.1, 1, 10))
        hamiltonians("instances/*.csv", duplicates="once")
    """
    takes_keys = source is None or isinstance(source, Mapping) or _is_one_line(source)
    options = ReadOptions.model_fields.keys() - (_ALSO_KEYS if takes_keys else set())
    reading = {name: keys.pop(name) for name in options if name in keys}
    if source is None and not keys:
        raise HzlibError('Give a file, a graph, a spec such as "chain:8", or arrays by keyword.')
    if keys:
        source = _keys_of(source, keys) | keys
    source = list(source) if isinstance(source, Iterator) else source
    entries = source if isinstance(source, list | tuple) and not is_paulis(source) else [source]
    return load_systems(entries, settings_of(ReadOptions, **reading))


def hamiltonian(source: Any = None, /, **keys: Any) -> Hamiltonian:
    """One system, H = Σ_{i<j} S_iᵀ J_ij S_j + Σ_i (h_i·S_i + S_iᵀ A_i S_i) + terms + offset.

    It takes what `hamiltonians` takes:

        hamiltonian("square:4x4,periodic,j1j2", J2=0.5)
        hamiltonian(n_sites=2, exchange=[[0, 1, 1.0]], field=0.1)
        hamiltonian(J=dense_couplings, h=fields)
        hamiltonian(networkx.petersen_graph(), default_weight=1)
        hamiltonian("bonds.csv", spin="3/2")
        hamiltonian(n_sites=3, spin=1, terms=[[0.5, "chirality", [0, 1, 2]]])
        hamiltonian(qiskit_operator)
    """
    systems = hamiltonians(source, **keys)
    if len(systems) != 1:
        tags = listed([system.tag for system in systems], 3)
        raise HzlibError(
            f"One system is needed, and there are {len(systems)} ({tags}). hzlib.hamiltonians "
            "returns them all, and `key` picks one from a file."
        )
    return systems[0]


def _is_one_line(source: Any) -> bool:
    return is_written_out(source) and not source.lstrip().startswith("{")


def _keys_of(source: Any, added: Mapping[str, Any]) -> dict[str, Any]:
    if source is None or isinstance(source, Mapping):
        return dict(source or {})
    if _is_one_line(source):
        return parse_line(source.strip())
    name, options = next(iter(added)), ReadOptions.model_fields
    raise HzlibError(
        f"{name}: only a lattice spec or a mapping takes further keys.{suggestion(name, options)} "
        f"A file or a graph takes {listed(options)}."
    )
