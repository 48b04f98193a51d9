"""dimod's binary quadratic models, as COO text and as the JSON of `to_serializable`.

dimod's own COO reader skips the lines that it cannot match, such as those with 1e-3.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.bonds import Pairs, Place, merge_repeats, sorted_bonds
from hzlib.systems.formats import rows, unknown, values
from hzlib.systems.formats.columns import numeric_rows, ranked
from hzlib.systems.formats.description import assemble, in_label_order, label, site_labels
from hzlib.systems.formats.directives import OFFSET, Stated, directives_in
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, plain, within

_NOTES = {
    "spin": "dimod SPIN: s = σᶻ = 2Sᶻ, so J_zz = 4b and h_z = 2a; the offset is kept",
    "binary": "dimod BINARY: x = 1/2 + Sᶻ, so x = 1 is spin up; the offset is kept",
}
_ARRAYS = ("variable_labels", "linear_biases", "quadratic_biases")
_ENDS = ("quadratic_head", "quadratic_tail")
_KEYS = {plain(name): name for name in (*_ARRAYS, *_ENDS, "variable_type", "offset", "use_bytes")}
_WRITTEN = {"type", "indextype", "biastype", "numvariables", "numinteractions", "info"}
_VARTYPE = re.compile(r"#.*\bvartype\W", re.IGNORECASE)


def vartype_line(head: Sequence[rows.Line]) -> int:
    """The number of the line `# vartype=SPIN` of a COO file, or 0."""
    found = (line for line in head if line.is_comment and _VARTYPE.search(line.text))
    return next((line.number for line in found), 0)


def read_coo(text: str, head: Sequence[rows.Line], options: ReadOptions) -> Hamiltonian:
    # Words above `# vartype` are a title.
    title = vartype_line(head)
    listed = (line for line in head if line.number > title or line.is_numbers)
    first = next((line for line in listed if not line.is_comment), None)
    if first is None:
        raise BadInput("the model has no rows `i j bias`. Add its terms.")
    stated = Stated(directives_in(text, first.number), OFFSET | {"vartype": "vartype"}, options)
    with within(stated.places.get("vartype", "")):
        given = stated.keys.get("vartype", str(options.format).removeprefix("dimod-"))
        vartype = values.choice(given, _NOTES)
    rows.check_length(text, first.number - 1, limits.BONDS + limits.SITES)
    ends, biases, lines = numeric_rows(text, first, "i j bias", options.decimal)
    variables, ends = ranked(ends)
    is_linear = ends[:, 0] == ends[:, 1]
    limits.check_size(len(variables), int((~is_linear).sum()))

    sites = ends[is_linear, 0]
    order = np.argsort(sites, kind="stable")
    kept, own = merge_repeats(
        sites[order],
        biases[is_linear][order],
        order,
        options.duplicates,
        rows.at_lines(lines[is_linear]),
        lambda row: f"variable {variables[sites[row]]} already has a linear bias",
    )
    linear = np.zeros(len(variables))
    linear[kept] = own
    bonds = ends[~is_linear], biases[~is_linear], rows.at_lines(lines[~is_linear])
    return stated.with_offset(_model(vartype, variables.tolist(), linear, *bonds, 0, options))


def is_bqm(document: Mapping[Any, Any]) -> bool:
    return any(plain(key) in ("quadraticbiases", "linearbiases") for key in document)


def read_bqm(document: Mapping[Any, Any], options: ReadOptions) -> Hamiltonian:
    keys = values.by_key(document, _KEYS)
    others = {key: own for key, own in keys.items() if plain(key) not in _KEYS.keys() | _WRITTEN}
    unknown.check_keys(others, options, "dimod does not write it; a constant is the `offset`.")
    if keys.get("use_bytes"):
        raise BadInput("the biases are stored as bytes. Save the model with use_bytes=False.")
    for name in *_ARRAYS, *_ENDS, "variable_type", "offset":
        if name not in keys:
            raise BadInput(f"the key {name!r} is missing. Save the model with to_serializable().")
        with within(name):
            if name in (*_ARRAYS, *_ENDS):
                values.rows_of(keys[name], "values")
    variables, linear, biases = (keys[name] for name in _ARRAYS)
    limits.check_size(len(variables), len(biases))
    for name, other in ("linear_biases", "variable_labels"), *((n, _ARRAYS[2]) for n in _ENDS):
        if len(keys[name]) != len(keys[other]):
            raise BadInput(f"{name} and {other} differ in length. Save the model again.")
    with within("variable_type"):
        vartype = values.choice(keys["variable_type"], _NOTES)
    with within("offset"):
        offset = values.number(keys["offset"])
    ends = np.stack([values.integers(keys[name], f"{name}[{{}}]".format) for name in _ENDS], 1)
    place = "quadratic_biases[{}]".format
    variables = values.each(label, variables, "variable_labels[{}]".format)
    linear = values.numbers(linear, "linear_biases[{}]".format)
    biases = values.numbers(biases, place)
    return in_label_order(_model(vartype, variables, linear, ends, biases, place, offset, options))


def _model(
    vartype: str,
    variables: list[Any],
    linear: Float[np.ndarray, " sites"],
    ends: Pairs,
    biases: Float[np.ndarray, " bonds"],
    place: Place,
    offset: float,
    options: ReadOptions,
) -> Hamiltonian:
    """H = Σ a_i v_i + Σ b_ij v_i v_j + offset, with v = 2Sᶻ (SPIN) or 1/2 + Sᶻ (BINARY)."""
    unknown.refuse_model_options(options, "a dimod model")
    n_sites = len(variables)
    slope, shift = (2.0, 0.0) if vartype == "spin" else (1.0, 0.5)
    exchange = np.outer(biases, [0, 0, 1])
    pairs, exchange = sorted_bonds(
        n_sites, ends, exchange, place, duplicates=options.duplicates, labels=variables
    )
    biases = exchange[:, 2, 2]
    field = np.zeros((n_sites, 3))
    field[:, 2] = slope * (linear + shift * np.bincount(pairs.ravel(), biases.repeat(2), n_sites))
    offset += shift * linear.sum() + shift**2 * biases.sum()
    exchange *= slope**2
    return assemble(
        n_sites,
        pairs,
        exchange,
        field,
        offset=offset,
        nodes=site_labels(variables),
        conventions=(_NOTES[vartype],),
    )
