"""Lower each program for CUDA in place of running it, and print what was found, as JSON.

It replaces `jax.jit` before hzlib is imported, so it needs a process of its own.
"""

import inspect
import json
import re
from pathlib import Path

import equinox  # noqa: F401
import jax
import numpy as np
import optax  # noqa: F401

PACKAGE = Path(__file__).parents[2] / "hzlib"
real_jit, made, lowered, rounded = jax.jit, set(), set(), set()


def lowering_jit(function, **options):
    """Each place in hzlib that asks for a program is known by its file and line."""
    options.pop("compiler_options", None)
    program, frames = real_jit(function, **options), inspect.stack(0)
    caller = next(frame for frame in frames[1:] if frame.function not in ("compiled", "program"))
    if PACKAGE not in Path(frames[1].filename).parents:
        return program
    code = function.__code__ if caller.filename.endswith("compilation.py") else None
    file, line = (code.co_filename, code.co_firstlineno) if code else caller[1:3]
    made.add(place := f"{Path(file).relative_to(PACKAGE)}:{line}")

    def call(*arguments):
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments)):
            return program(*arguments)
        exported = jax.export.export(program, platforms=["cuda"])(*arguments)
        lowered.add(place)
        products = re.findall(r"stablehlo\.dot_general.*f32.*", exported.mlir_module())
        if any("HIGHEST" not in product for product in products):
            rounded.add(place)
        return jax.tree.unflatten(exported.out_tree, map(stand_in, exported.out_avals))

    return call


def stand_in(like):
    if jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(np.zeros((*like.shape, 2), np.uint32))
    return np.ones(like.shape, like.dtype)


def training(mesh):
    from hzlib.config.optimizer import OptimizerSettings
    from hzlib.optim.optimizer import Optimizer
    from hzlib.train import loop
    from hzlib.train.roles import parameter_roles
    from hzlib.train.step import Stepper
    from tests.dense import random_system
    from tests.train.tiny import BOND, ROUTER, SAMPLER, draw_of, tiny_network

    network, rng = tiny_network(), np.random.default_rng(0)
    settings = {"router": ROUTER, "sampler": SAMPLER, "bond_dimension": BOND, "seed": 0}
    draws = [draw_of(random_system(4, rng))] * 2
    Stepper(estimator="exact", mesh=mesh, **settings)(network, draws[:1], [None], 0)
    step = Stepper(estimator="vmc", mesh=mesh, probing=True, **settings)
    found = step(network, draws, [None] * 2, 0)
    loop.as_type(network, "bfloat16"), loop._all_finite(network)
    for name in "muon", "kfac", "adamw", "lbfgs":
        rule = Optimizer(OptimizerSettings(name=name), network, parameter_roles(network), mesh)
        state = rule.init(network)
        if name != "lbfgs":
            rule.update(network, state, found.gradient, curvature=found.curvature)
            continue
        rule.update(network, state, found.gradient, objective=lambda _: (0.0, network))
        # The stand-ins promise no descent, so the search has taken no step.
        rule.rule.arrays(rule.rule.advance(*[state.buffers.position] * 2, 1.0))


def sampling(mesh):
    from hzlib.dmrg import vmc
    from hzlib.model.bonds import listed_bonds
    from hzlib.model.emit import sharded_trunk
    from hzlib.model.problem import Problem
    from hzlib.model.weights import shipped_weights
    from hzlib.network.packed import pack
    from hzlib.network.state import balanced_shape, random_tree
    from hzlib.network.terms import packed_terms
    from hzlib.vmc.compiled import direct_energies
    from tests.dense import random_system

    rng = np.random.default_rng(0)
    system, tree = random_system(6, rng), random_tree(balanced_shape(range(6)), 3, rng)
    direct_energies(system, tree, 32, rng, mesh)
    vmc._sampled(jax.random.key(0), pack(tree), packed_terms(system, tree, pack(tree)))
    sharded_trunk(shipped_weights(), Problem.of(listed_bonds(system)))


def projection():
    from hzlib.vmc import descent, observables
    from tests.vmc.cases import case

    _, _, sampler, state = case("generic ring", 2)
    rng, given = np.random.default_rng(0), (state.tensors, state.sector)
    strings = sampler.draw(*given, 8, rng)
    sampler.log_amplitudes(*given, strings), sampler.terms(*given, strings)
    observables.binned(sampler, state, 2, rng)
    descent.on_cpu = lambda _: False
    descent.step(sampler, state.sector, state.tensors, state.velocity, 0.1, 8, rng)


def family():
    from hzlib.family.step import Stepper, at_rest
    from hzlib.optim.sharding import device_mesh
    from tests.family.cases import random_model

    model = random_model()
    Stepper(model.layout, 4, 0, device_mesh())(model, at_rest(model), 0)


def state_vectors():
    from hzlib.ed.matrix_free import recurrence
    from hzlib.ed.tables import Tables

    indices = [np.zeros((2, 4), np.int32)] * 2
    moves = [np.zeros((3, 2), np.int32)] * 4
    tables = Tables(*indices, np.ones((2, 4)), np.zeros(2, np.int32), *moves, np.ones(1))
    next(recurrence(tables, np.ones((2, 4, 2), np.float32), jax.devices(), double=False))


def main():
    jax.config.update("jax_num_cpu_devices", 2)
    jax.jit, jax.default_backend = lowering_jit, lambda: "gpu"
    from hzlib.optim.sharding import device_mesh

    training(device_mesh()), sampling(device_mesh()), projection(), family(), state_vectors()
    print(json.dumps({"made": [*made], "lowered": [*lowered], "rounded": [*rounded]}))


if __name__ == "__main__":
    main()
