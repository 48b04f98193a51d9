"""The kernels for one tree shape and Hamiltonian, compiled, with walkers sharded over devices."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Bool

from hzlib.devices import local_devices
from hzlib.dmrg.problem import is_real
from hzlib.errors import HzlibError
from hzlib.optim.sharding import AXIS, device_mesh
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.vmc import direct, factor, kernels
from hzlib.vmc.blocks import Sites, Tensors, Wiring, wired
from hzlib.vmc.group import ABOUT_Z, allows
from hzlib.vmc.kernels import Couplings, Projector, Values
from hzlib.vmc.state import Projection, Sector

Strings = Bool[np.ndarray, "walkers sites"]
_MOST_DRAWS = 2000
# Tuning each of the many small matrix products would take a GPU's compiler a minute.
_UNTUNED = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


def local_mesh(cores: int) -> Mesh:
    """This process's GPUs, or a host device for each core if JAX has not started without them."""
    return device_mesh(local_devices(cores))


@dataclasses.dataclass(frozen=True, eq=False)
class Sampler:
    """Takes and returns host arrays. The count of strings must be a multiple of `mesh.size`."""

    wiring: Wiring
    couplings: Couplings
    mesh: Mesh
    double: bool = False  # float64 in place of float32

    @classmethod
    def of(
        cls,
        system: Hamiltonian,
        blocks: Sequence[Sites],
        children: Sequence[Sequence[int]],
        mesh: Mesh,
    ) -> Self:
        exchange = np.zeros((3, 3, system.n_sites, system.n_sites))
        exchange[:, :, *system.pairs.T] = system.exchange.transpose(1, 2, 0)
        exchange += exchange.transpose(1, 0, 3, 2)
        linked = np.abs(exchange[:2, :2]).sum(axis=(0, 1)) > 0
        kinds = {"single_flips": not allows(system, ABOUT_Z), "real": is_real(system)}
        couplings: Any = Couplings._make([exchange, system.field.T])
        return cls(wired(blocks, children, linked, **kinds), couplings, mesh)

    @property
    def n_sites(self) -> int:
        return sum(map(len, self.wiring.blocks))

    def rounded(self, count: int) -> int:
        return -(-count // self.mesh.size) * self.mesh.size

    def draw(
        self, tensors: Tensors, sector: Sector, count: int, rng: np.random.Generator
    ) -> Strings:
        """Strings from |ψ|² of a tree of isometries, less those that are not `kept`."""
        found: list[Strings] = []
        for _ in range(_MOST_DRAWS):
            found.append(kept(self.strings(tensors, count, rng), sector, rng))
            if sum(map(len, found)) >= count:
                return np.concatenate(found)[:count]
        raise HzlibError("The tree has no weight at the sector's total S_z. Choose another `sz`.")

    def strings(self, tensors: Tensors, count: int, rng: np.random.Generator) -> Strings:
        # Drawn in the kernel's own precision, since rounding could make a 1 of them.
        uniform = rng.random((count, len(tensors)), np.float64 if self.double else np.float32)
        return np.asarray(self.run(direct.bit_strings, uniform, tensors))

    def log_amplitudes(self, tensors: Tensors, sector: Sector, strings: Strings) -> np.ndarray:
        return np.asarray(self.run(kernels.log_amplitudes, strings, tensors, projector(sector)))

    def terms(self, tensors: Tensors, sector: Sector, strings: Strings) -> tuple[np.ndarray, ...]:
        """ψ(g s) and (Hψ)(g s) over the root of the density of s, as [walkers, elements]."""
        # One program then serves real and complex characters.
        group = projector(sector._replace(characters=np.ones(len(sector.flips))))
        return tuple(
            map(np.asarray, self.run(kernels.terms, strings, tensors, group, self.couplings))
        )

    def values(self, tensors: Tensors, sector: Sector, strings: Strings, bases: Tensors) -> Values:
        """The arrays stay on their devices."""
        arguments = tensors, projector(sector), self.couplings, list(bases)
        return self.run(kernels.values, strings, *arguments)

    def run(
        self, kernel: Callable[..., Any], rows: np.ndarray, tensors: Tensors, *shared: Any
    ) -> Any:
        """kernel(wiring, rows, tensors, *shared), each device on its share of the rows."""
        arguments = jax.tree.map(self.cast, (list(tensors), *shared))
        with jax.enable_x64(self.double):
            return _program(kernel, self.wiring, self.mesh)(rows, arguments)

    def cast(self, array: np.ndarray) -> np.ndarray:
        """In the kernels' precision."""
        single = {"f": np.float32, "c": np.complex64, "i": np.int32}.get(array.dtype.kind)
        return array if self.double or single is None else array.astype(single)


def sampler_for(system: Hamiltonian, state: Projection, mesh: Mesh) -> Sampler:
    """`system` is in the state's own frame and units."""
    return Sampler.of(system, state.blocks, state.children, mesh)


def on_cpu(mesh: Mesh) -> bool:
    return mesh.devices[0].platform == "cpu"


def compiled(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    return jax.jit(function, compiler_options=None if on_cpu(mesh) else _UNTUNED)


def projector(sector: Sector) -> Projector:
    return Projector._make([*sector[:3], sector.factor])


def kept(strings: Strings, sector: Sector, rng: np.random.Generator) -> Strings:
    """Those with the sector's count, each with the chance min(1, |J|²)."""
    strings = strings[strings.sum(axis=1) % sector.modulus == sector.downs]
    if sector.factor is None:
        return strings
    logs = factor.logarithm(sector.factor, strings)  # type: ignore[arg-type]
    return strings[-rng.exponential(size=len(strings)) < 2 * logs.real]


@cache
def _program(kernel: Callable[..., Any], wiring: Wiring, mesh: Mesh) -> Callable[..., Any]:
    def share(rows: jax.Array, arguments: tuple[Any, ...]) -> Any:
        return kernel(wiring, rows, *arguments)

    specs = {"in_specs": (PartitionSpec(AXIS), PartitionSpec()), "out_specs": PartitionSpec(AXIS)}
    return compiled(partial(jax.shard_map, mesh=mesh, check_vma=False, **specs)(share), mesh)
