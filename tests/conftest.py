"""What all tests share: eight CPU devices and quick, cached compilation."""

import os
from importlib.metadata import version
from pathlib import Path

# Through the environment, so that the processes that tests start share the cache too.
CACHE = Path(__file__).parents[1] / ".pytest_cache" / "jax"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(CACHE))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
# Tests spend most of their time compiling.
QUICK = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):
    QUICK += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK)

from hzlib.devices import ask_for_host_devices  # noqa: E402

ask_for_host_devices(8)
