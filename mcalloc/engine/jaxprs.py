"""What batching must know of a traced function: which values differ between samples, and where LAPACK is called."""

from collections.abc import Sequence
from typing import Any

from jax import lax
from jax.extend import core

# Operations that only call an inner function, as far as forward computation goes, and the parameter that holds it.
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_FACTORISATIONS = {value.name for value in vars(lax.linalg).values() if isinstance(value, core.Primitive)}
_LAPACK = (_FACTORISATIONS | {"geqrf", "geqp3", "ffi_call"}) - {"lu_pivots_to_permutation", "symmetric_product"}


def calls_lapack(equation: Any) -> bool:
    """Whether `vmap` would make a batched LAPACK call of it on a CPU. Two of those at once can deadlock."""
    name, params = equation.primitive.name, equation.params
    if name == "custom_vmap_call":
        return False  # it has a batching rule of its own, as `one_at_a_time` has
    inner = list(core.jaxprs_in_params(params))
    if platforms := params.get("branches_platforms"):
        inner = [branch for branch, names in zip(inner, platforms, strict=True) if not names or "cpu" in names][:1]
    return name in _LAPACK or any(calls_lapack(each) for jaxpr in inner for each in jaxpr.eqns)


def split_scan(equation: Any, operands: list[Any]) -> tuple[list[Any], list[Any], list[Any]] | None:
    """Constants, state and scanned inputs, told apart by rank, since the parameters differ between versions."""
    body = equation.params["jaxpr"]
    if (len(body.in_avals), len(body.out_avals)) != (len(operands), len(equation.outvars)):
        return None
    n_state = sum(var.aval.ndim == aval.ndim for var, aval in zip(equation.outvars, body.out_avals, strict=True))
    n_fixed = sum(var.aval.ndim == aval.ndim for var, aval in zip(equation.invars, body.in_avals, strict=True))
    return operands[: n_fixed - n_state], operands[n_fixed - n_state : n_fixed], operands[n_fixed:]


def scan_flags(body: Any, constants: list[bool], state: list[bool], inputs: list[bool]) -> list[bool]:
    """Which parts of a scan's state differ between lanes."""
    while (after := [a or b for a, b in zip(state, _flags(body, constants + state + inputs), strict=False)]) != state:
        state = after
    return state


def split_loop(params: dict[str, Any], operands: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    test, both = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    return operands[:test], operands[test:both], operands[both:]


def loop_flags(params: dict[str, Any], flags: list[bool]) -> tuple[list[bool], bool]:
    """Which parts of a loop's state differ between lanes, and whether its test does."""
    test_constants, body_constants, state = split_loop(params, flags)
    while True:
        after = [a or b for a, b in zip(state, _flags(params["body_jaxpr"], body_constants + state), strict=True)]
        if after == state:
            (diverges,) = _flags(params["cond_jaxpr"], test_constants + state)
            diverges |= params["cond_jaxpr"].out_avals[0].ndim > 0
            return [flag or diverges for flag in state], diverges
        state = after


def _flags(closed: Any, inputs: list[bool]) -> list[bool]:
    """Which outputs may differ between lanes. To say so of one that does not only costs speed."""
    batched = {var for var, flag in zip(closed.jaxpr.invars, inputs, strict=True) if flag}

    def read(variables: Sequence[Any]) -> list[bool]:
        return [not isinstance(var, core.Literal) and var in batched for var in variables]

    for equation in closed.jaxpr.eqns:
        name, flags = equation.primitive.name, read(equation.invars)
        if not any(flags):
            continue
        if name in CALLS:
            results = _flags(equation.params[CALLS[name]], flags)
        else:
            results = loop_flags(equation.params, flags)[0] if name == "while" else [True] * len(equation.outvars)
        batched.update(var for var, flag in zip(equation.outvars, results, strict=True) if flag)
    return read(closed.jaxpr.outvars)
