"""What a file says about single sites: their spins, fields, anisotropies and g."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.systems import checks
from hzlib.systems.bonds import as_matrices
from hzlib.systems.formats import values
from hzlib.systems.names import BadInput, listed, quoted, within


def spins(
    value: Any, n_sites: int, labels: Sequence[Any] | None = None
) -> Float[np.ndarray, " sites"]:
    """A number or a fraction such as "3/2", one for each site, or one for each name or element."""
    if isinstance(value, str):
        words = re.findall(r"[^][,;\s]+", re.sub(r"\s*=\s*", "=", value.replace("½", "1/2")))
        value = words[0] if len(words) == 1 else words
        if any("=" in word for word in words):
            value = dict(word.partition("=")[::2] for word in words)
    if isinstance(value, Mapping):
        value = _by_label(value, [str(name) for name in labels or range(n_sites)])
    given = values.array(value)
    if given.shape not in ((), (n_sites,)):
        raise BadInput(f"give one spin for all sites, or {n_sites}: one for each.")
    return checks.spins(given if given.ndim else float(given), n_sites)


def _by_label(given: Mapping[Any, Any], labels: list[str]) -> list[Any]:
    """Fe stands for Fe1, Fe2 and so on."""
    spins = {str(name): spin for name, spin in given.items()}
    names = [name if name in spins else name.rstrip("0123456789_") or name for name in labels]
    for name in sorted(spins.keys() - set(names)):
        raise BadInput(f"no site is called {quoted(name)}. The sites are {listed(labels)}.")
    if missing := sorted(set(names) - spins.keys()):
        raise BadInput(f"there is no spin for {listed(missing)}. Give one for each.")
    return [spins[name] for name in names]


def field(value: Any, n_sites: int) -> Float[np.ndarray, "sites 3"]:
    """A number (along z), one vector, or one of either for each site."""
    given, field = values.array(value), np.zeros((n_sites, 3))
    if given.shape == (3,) and n_sites == 3 and given.any():
        x, y, z = given.tolist()
        raise BadInput(
            "three numbers on three sites are ambiguous: one vector for all sites, or a z field "
            f"for each? Write [[{x}, {y}, {z}]] for the first, and "
            f"[[0, 0, {x}], [0, 0, {y}], [0, 0, {z}]] for the second."
        )
    if given.shape in ((3,), (1, 3), (n_sites, 3)):
        field[:] = given
    elif given.shape in ((), (n_sites,)):
        field[:, 2] = given
    elif given.shape != (0,):
        raise BadInput(
            f"the shape is {given.shape}. Give a number (along z), one vector, "
            f"{n_sites} numbers (along z) or {n_sites} vectors."
        )
    return field


def g_tensors(value: Any, n_sites: int) -> Float[np.ndarray, "sites 3 3"]:
    """A number or a 3×3 matrix, for all sites or for each."""
    if not values.is_list(value):
        return checks.g_tensors(values.number(value), n_sites)
    if len(value) == 3 and all(values.is_list(row) and np.ndim(row[:1]) == 1 for row in value):
        value = [value]
    if len(value) not in (1, n_sites):
        raise BadInput(
            f"give a number or a 3×3 matrix, or {n_sites} of these: one for each site. Principal "
            "values are written [[gx, 0, 0], [0, gy, 0], [0, 0, gz]]."
        )
    tensors = values.each(lambda own: of_one_site("g", own), value, "[{}]".format)
    return np.broadcast_to(tensors, (n_sites, 3, 3))


def of_one_site(name: str, value: Any) -> Any:
    """One site's `spin`, `field`, `B`, `single_ion` or `g` in full. A plain field is along z."""
    if name == "spin":
        return spins(value, 1)[0]
    if name in ("field", "B"):
        return field(value, 1)[0]
    given = values.array(value)
    if given.shape not in ((), (3,), (3, 3)):
        raise BadInput(f"{quoted(value)} is neither a number, a diagonal nor a 3×3 matrix.")
    return as_matrices(given[None])[0] if given.ndim or name == "g" else np.diag([0, 0, given[()]])


def single_ion(value: Any, n_sites: int) -> Float[np.ndarray, "sites 3 3"]:
    """A number D for D (Sᶻ)² on every site, or rows [i, A]."""
    if not values.is_list(value):
        return checks.single_ion(values.number(value), n_sites)
    matrices, seen = np.zeros((n_sites, 3, 3)), set()
    for index, row in enumerate(value):
        with within(f"row {index}"):
            if not values.is_list(row) or len(row) != 2:
                raise BadInput(
                    f"{quoted(row)} is not a row [i, A]. Give one number D, for D (Sᶻ)² on every "
                    "site, or rows in which A is such a number or a 3×3 matrix."
                )
            site = values.integer(row[0])
            if not 0 <= site < n_sites:
                raise BadInput(f"site {site} is out of range: choose from 0 to {n_sites - 1}.")
            if site in seen:
                raise BadInput(f"site {site} already has a row. Give their sum in one.")
            seen.add(site)
            matrices[site] = of_one_site("single_ion", row[1])
    return matrices
