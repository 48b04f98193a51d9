"""minSR: stochastic reconfiguration, solved among the samples and not among the parameters.

With momentum it is SPRING (Goldshlager, Abrahamsen and Lin, arXiv:2401.10190).
"""

from typing import Protocol

from jaxtyping import Inexact

from hzlib.tensors.backend import Array, namespace


class Jacobian(Protocol):
    """O = ∂Ψ(s) / ∂θ on the samples s, for a normalised Ψ, less the part along Ψ itself."""

    def gram(self) -> Inexact[Array, "samples samples"]:
        """O O†."""

    def apply(self, direction: Inexact[Array, " parameters"]) -> Inexact[Array, " samples"]: ...

    def adjoint(self, weights: Inexact[Array, " samples"]) -> Inexact[Array, " parameters"]: ...


def min_sr(
    jacobian: Jacobian,
    residual: Inexact[Array, " samples"],
    carried: Inexact[Array, " parameters"],
    *,
    shift: float,
    relative_shift: float = 0.0,
) -> Inexact[Array, " parameters"]:
    """The direction nearest to `carried` that fits imaginary time: v + O†(O O† + λ)⁻¹(−ε − O v).

    ε = (H − E)Ψ is the `residual`, and λ = shift + relative_shift × the mean diagonal of O O†.
    """
    gram = jacobian.gram()
    xp, count = namespace(gram), len(gram)
    damping = shift + relative_shift * xp.trace(gram).real / count
    weights = xp.linalg.solve(gram + damping * xp.eye(count), -residual - jacobian.apply(carried))
    return carried + jacobian.adjoint(weights)
