"""Compiling with the XLA options that suit small kernels on a CPU."""

import warnings
from typing import Any

import jax

SKIPPED_PASSES = (
    "cpu-parallel-task-assigner",  # the engine keeps the cores busy itself
    "cse_barrier_expander",  # it would drop `computed_once` before fusion
    "tree_reduction_rewriter",  # its extra kernels cost more than short sums do
)
# It makes one fast kernel of a tiny loop, but cannot if the loop has a barrier.
LOOP_PASS = "small-while-loop-hoisting"
CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_prefer_vector_width": 512,
    # Library kernels win at matrix products, but at small sums they are ten times slower than XLA's loops.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # reused buffers stay in cache
    # These two shorten compiling, and cost the kernels nothing.
    "xla_llvm_disable_expensive_passes": True,
    "xla_backend_optimization_level": 2,
}

_refused: set[str] = set()


def options(has_barriers: bool) -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    passes = [*SKIPPED_PASSES, LOOP_PASS] if has_barriers else SKIPPED_PASSES
    return CPU_OPTIONS | {"xla_disable_hlo_passes": ",".join(passes)}


def compile_lowered(lowered: Any, has_barriers: bool) -> Any:
    """XLA renames its options now and then. They only buy speed, so one that it refuses is dropped, with a warning."""
    while True:
        accepted = {name: value for name, value in options(has_barriers).items() if name not in _refused}
        try:
            return lowered.compile(accepted)
        except jax.errors.JaxRuntimeError as error:
            named = {name for name in accepted if name in str(error)}
            if not named:
                raise
            for name in named - _refused:
                _refused.add(name)
                warnings.warn(f"this jaxlib refuses the option {name}, so mcalloc may run slower", stacklevel=2)
