"""`vmap` with the batch axis innermost.

`jax.vmap` puts the batch axis first, so a vector instruction spans a row of one small matrix and
mostly idles. With it last, each instruction does the same step for many samples, one per *lane*,
which makes a small simulation about twice as fast. This module replays a traced function in that
layout. Any operation without a sure rule here goes through `jax.vmap`.
"""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from mcalloc.core.arrays import computed_once
from mcalloc.engine.jaxprs import CALLS, calls_lapack, loop_flags, scan_flags, split_loop, split_scan
from mcalloc.linalg.factorisations import one_at_a_time

_ELEMENTWISE = frozenset(
    "abs add add_any and atan atan2 cbrt ceil clamp convert_element_type copy cos div eq erf erf_inv erfc exp exp2 "
    "expm1 floor ge gt integer_pow is_finite le lgamma log log1p logistic lt max min mul ne neg not or pow rem round "
    "rsqrt select_n shift_left shift_right_arithmetic shift_right_logical sign sin sqrt square stop_gradient sub tan "
    "tanh xor".split()
)
# These count axes from the front, so one more axis at the back changes nothing.
_BY_AXIS = frozenset(
    "argmax argmin concatenate cummax cummin cumprod cumsum optimization_barrier reduce_and reduce_max reduce_min "
    "reduce_or reduce_prod reduce_sum rev split squeeze stack unstack".split()
)
# XLA turns longer sums into trees that it does not vectorise.
_LONGEST_SUM = 32


class Value(NamedTuple):
    array: Any
    batched: bool


def in_lanes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `jax.vmap(function)`, for forward computation only."""

    def batched(*arguments: Any) -> Any:
        leaves = jax.tree.leaves(arguments)
        single = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), arguments)
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*single)
        lanes = _Lanes(len(leaves[0]))
        results = lanes.run(jaxpr, [Value(jnp.moveaxis(x, 0, -1), True) for x in leaves])
        return jax.tree.unflatten(
            jax.tree.structure(shapes), [jnp.moveaxis(computed_once(lanes.spread(x)), -1, 0) for x in results]
        )

    return batched


def guarded_vmap(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap(function)`, but a loop on a CPU if it has LAPACK calls with no guard, as a user's code may."""

    def batched(*arguments: Any) -> Any:
        traced_once = jax.jit(function)
        single = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), arguments)
        if jax.default_backend() == "cpu" and any(map(calls_lapack, traced_once.trace(*single).jaxpr.eqns)):
            return lax.map(lambda each: traced_once(*each), arguments)
        return jax.vmap(traced_once)(*arguments)

    return batched


class _Lanes(NamedTuple):
    size: int

    def run(self, closed: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = closed.jaxpr
        known = {var: Value(const, False) for var, const in zip(jaxpr.constvars, closed.consts, strict=True)}
        known.update(zip(jaxpr.invars, arguments, strict=True))

        def read(var: Any) -> Value:
            return Value(var.val, False) if isinstance(var, core.Literal) else known[var]

        for equation in jaxpr.eqns:
            known.update(zip(equation.outvars, self.apply(equation, [read(v) for v in equation.invars]), strict=True))
        return [read(var) for var in jaxpr.outvars]

    def spread(self, value: Value, shape: tuple[int, ...] | None = None) -> Any:
        """The array with a lane axis, broadcast to `shape` before it."""
        rank = jnp.ndim(value.array) - value.batched
        full = (*(jnp.shape(value.array)[:rank] if shape is None else shape), self.size)
        if value.batched and value.array.shape == full:
            return value.array
        return lax.broadcast_in_dim(_reused(value.array, full), full, (*range(rank), *[len(full) - 1] * value.batched))

    def apply(self, equation: Any, values: list[Value]) -> list[Value]:
        name = equation.primitive.name
        if (inner := equation.params.get(CALLS.get(name))) is not None:
            return self.run(inner, values)
        if not any(value.batched for value in values):
            return [Value(array, False) for array in _bind(equation, *(value.array for value in values))]
        try:
            if (results := self.by_rule(equation, values)) is not None:
                self.check(equation, results)
                return results
        except (KeyError, TypeError) as error:
            # The rules rest on JAX's primitives, which it may change.
            warnings.warn(f"mcalloc batches {name} the slow way on this version of JAX: {error!r}", stacklevel=1)
        single = functools.partial(_bind, equation)
        axes = [-1 if value.batched else None for value in values]
        batched = jax.vmap(one_at_a_time(single) if calls_lapack(equation) else single, axes, -1)
        return [Value(array, True) for array in batched(*(value.array for value in values))]

    def by_rule(self, equation: Any, values: list[Value]) -> list[Value] | None:
        name, params = equation.primitive.name, equation.params
        if name == "while":
            return self.loop(params, values)
        if name in _ELEMENTWISE:
            results = _bind(equation, *(self.spread(value, equation.outvars[0].aval.shape) for value in values))
        elif name in _BY_AXIS:
            results = _bind(equation, *map(self.spread, values))
            results = list(map(_stored, results)) if name.startswith("reduce_") else results
        elif name == "cond" and not params.get("branches_platforms"):
            results = self.branch(params["branches"], values[0], values[1:])
        elif name == "scan" and (parts := split_scan(equation, values)):
            results = self.scan(equation, *parts)
        elif (result := self.reshaped(equation, values)) is not None:
            results = [result]
        else:
            return None
        return [Value(array, True) for array in results]

    def check(self, equation: Any, results: list[Value]) -> None:
        for (array, batched), var in zip(results, equation.outvars, strict=True):
            got, shape = jax.typeof(array), (*var.aval.shape, self.size) if batched else var.aval.shape
            if (got.shape, got.dtype) != (shape, var.aval.dtype):
                raise TypeError(f"its rule gave {got} for {var.aval}")

    def reshaped(self, equation: Any, values: list[Value]) -> Any:
        """Operations whose parameters must learn of the lane axis. `None` if there is no rule."""
        x, rest, lanes = values[0].array, values[1:], self.size
        name, params = equation.primitive.name, equation.params
        match name:
            case "broadcast_in_dim":
                shape = params["shape"]
                axes = (*params["broadcast_dimensions"], len(shape))
                return lax.broadcast_in_dim(_reused(x, (*shape, lanes)), (*shape, lanes), axes)
            case "reshape" if params["dimensions"] is None:
                return lax.reshape(x, (*params["new_sizes"], lanes))
            case "transpose":
                return lax.transpose(x, (*params["permutation"], x.ndim - 1))
            case "slice":
                strides = params["strides"] and (*params["strides"], 1)
                return lax.slice(x, (*params["start_indices"], 0), (*params["limit_indices"], lanes), strides)
            case "dynamic_slice" if not any(index.batched for index in rest):
                return lax.dynamic_slice(
                    x, _starts(rest), (*params["slice_sizes"], lanes), allow_negative_indices=False
                )
            case "dynamic_update_slice" if not any(index.batched for index in rest[1:]):
                operand, update = self.spread(values[0]), self.spread(rest[0])
                return lax.dynamic_update_slice(operand, update, _starts(rest[1:]), allow_negative_indices=False)
            case "bitcast_convert_type" if equation.invars[0].aval.shape == equation.outvars[0].aval.shape:
                return _bind(equation, x)[0]
            case "bitcast_convert_type":
                # A change of width works on the last axis, even under `jax.vmap`.
                return jnp.moveaxis(_bind(equation, jnp.moveaxis(x, -1, 0))[0], 0, -1)
            case "dot_general" if _all_one_float(equation):
                return self.product(values, *params["dimension_numbers"])
        return None

    def product(self, operands: list[Value], summed: Any, paired: Any) -> Any:
        """A small product as a multiplication and a sum, which fuse with their neighbours."""
        if math.prod(operands[0].array.shape[axis] for axis in summed[0]) > _LONGEST_SUM:
            return None
        left, right = (self.spread(Value(computed_once(x.array), x.batched)) for x in operands)
        # Each side's axes, in the order: summed, paired, its own, lanes.
        orders = [[*summed[side], *paired[side]] for side in (0, 1)]
        n_summed, n_shared, n_left = len(summed[0]), len(orders[0]), left.ndim - 1
        for order, x in zip(orders, (left, right), strict=True):
            order += [axis for axis in range(x.ndim) if axis not in order]
        shape = (*(left.shape[axis] for axis in orders[0][:-1]), *(right.shape[axis] for axis in orders[1][n_shared:]))
        places = (*range(n_left), len(shape) - 1), (*range(n_shared), *range(n_left, len(shape)))
        sides = list(zip((left, right), orders, places, strict=True))

        def terms(x: Any, order: list[int], place: Any, k: int | None = None) -> Any:
            x = x if k is None else lax.slice_in_dim(x, k, k + 1, axis=order[0])
            return lax.broadcast_in_dim(lax.transpose(x, order), shape if k is None else (1, *shape[1:]), place)

        if n_summed == 1 and max(left.size, right.size) < math.prod(shape):
            # Written out, a product of matrices needs no transposed copies.
            each = (lax.mul(*(terms(*side, k) for side in sides)) for k in range(shape[0]))
            return functools.reduce(lax.add, each)[0]
        return _stored(lax.reduce_sum(lax.mul(*(terms(*side) for side in sides)), tuple(range(n_summed))))

    def branch(self, branches: Sequence[Any], index: Value, operands: list[Value]) -> list[Any]:
        runs = [lambda b=branch: [self.spread(x) for x in self.run(b, operands)] for branch in branches]
        if not index.batched:
            return lax.switch(index.array, runs)
        blank = [jnp.zeros((*aval.shape, self.size), aval.dtype) for aval in branches[0].out_avals]
        cases = [lax.cond(jnp.any(index.array == k), run, lambda: blank) for k, run in enumerate(runs)]
        return [
            lax.select_n(self.spread(index, options[0].shape[:-1]), *options) for options in zip(*cases, strict=True)
        ]

    def loop(self, params: dict[str, Any], values: list[Value]) -> list[Value]:
        """Lanes that finish early keep their state while the others go on."""
        test_constants, body_constants, initial = split_loop(params, values)
        flags, diverges = loop_flags(params, [value.batched for value in values])

        def tagged(arrays: Sequence[Any]) -> list[Value]:
            return list(map(Value, arrays, flags))

        def with_test(arrays: list[Any]) -> tuple[Any, list[Any]]:
            (going,) = self.run(params["cond_jaxpr"], [*test_constants, *tagged(arrays)])
            return self.spread(going) if diverges else going.array, arrays

        def arrays_of(state: Sequence[Value]) -> list[Any]:
            return [self.spread(x) if flag else x.array for x, flag in zip(state, flags, strict=True)]

        def step(arrays: list[Any]) -> list[Any]:
            return arrays_of(self.run(params["body_jaxpr"], [*body_constants, *tagged(arrays)]))

        def masked_step(carry: tuple[Any, list[Any]]) -> tuple[Any, list[Any]]:
            going, old = carry
            return with_test([_where(going, a, b) for a, b in zip(step(old), old, strict=True)])

        if diverges:
            return tagged(lax.while_loop(lambda carry: carry[0].any(), masked_step, with_test(arrays_of(initial)))[1])
        return tagged(lax.while_loop(lambda arrays: with_test(arrays)[0], step, arrays_of(initial)))

    def scan(self, equation: Any, constants: list[Value], initial: list[Value], inputs: list[Value]) -> list[Any]:
        params = equation.params
        flags = scan_flags(params["jaxpr"], *([x.batched for x in part] for part in (constants, initial, inputs)))

        def arrays_of(state: Sequence[Value]) -> list[Any]:
            return [self.spread(x) if flag else x.array for x, flag in zip(state, flags, strict=True)]

        def step(state: list[Any], entries: list[Any]) -> tuple[list[Any], list[Any]]:
            current = [Value(entry, x.batched) for entry, x in zip(entries, inputs, strict=True)]
            results = self.run(params["jaxpr"], [*constants, *map(Value, state, flags), *current])
            return arrays_of(results[: len(flags)]), [self.spread(x) for x in results[len(flags) :]]

        options = {name: params[name] for name in ("length", "reverse", "unroll")}
        final, stacks = lax.scan(step, arrays_of(initial), [x.array for x in inputs], **options)
        return [*map(self.spread, map(Value, final, flags)), *stacks]


def _bind(equation: Any, *arrays: Any) -> list[Any]:
    result = equation.primitive.bind(*arrays, **equation.primitive.get_bind_params(equation.params))
    return list(result) if equation.primitive.multiple_results else [result]


def _all_one_float(equation: Any) -> bool:
    first, *others = (var.aval.dtype for var in (*equation.invars, *equation.outvars))
    return first in (jnp.float32, jnp.float64) and all(dtype == first for dtype in others)


def _reused(array: Any, shape: tuple[int, ...]) -> Any:
    """What is about to be broadcast is stored first, or it would be recomputed for each copy."""
    grows = isinstance(array, jax.core.Tracer) and math.prod(shape) > 2 * array.size
    costly = grows and (array.dtype == jnp.uint64 or jnp.issubdtype(array.dtype, jnp.floating))
    return computed_once(array) if costly else array


def _stored(total: Any) -> Any:
    """XLA does not vectorise a sum that is fused into another sum."""
    return computed_once(total) if total.ndim > 1 else total


def _where(going: Any, new: Any, old: Any) -> Any:
    """A loop that was already under `vmap` has a test for each entry of its state's leading axes."""
    return lax.select(lax.broadcast_in_dim(going, new.shape, (*range(going.ndim - 1), new.ndim - 1)), new, old)


def _starts(indices: list[Value]) -> list[Any]:
    return [
        *(index.array for index in indices),
        jnp.zeros((), jnp.result_type(indices[0].array) if indices else int),
    ]
