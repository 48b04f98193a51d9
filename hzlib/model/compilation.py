"""`jax.jit` for the network's programs, which on a CPU take longer to compile than to run."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(*static: str, seldom: bool = False) -> Callable[[Function], Function]:
    """Compile with less effort on a CPU; least of all for a program that runs `seldom`.

    The function cannot be called under another `jax.jit`.
    """

    def decorate(function: Function) -> Function:
        # Made at the first call, so that importing starts no backend.
        @functools.cache
        def program() -> Callable[..., Any]:
            return jax.jit(function, static_argnames=static, compiler_options=_options(seldom))

        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return program()(*arguments, **keywords)

        return cast(Function, call)

    return decorate


def _options(seldom: bool) -> dict[str, Any]:
    level = "xla_backend_optimization_level"
    if jax.default_backend() != "cpu" or level in os.environ.get("XLA_FLAGS", ""):
        return {}
    options: dict[str, Any] = {level: 0 if seldom else 1}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return options
