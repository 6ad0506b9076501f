import jax
import jax.numpy as jnp
import numpy as np

from mcalloc.engine.kernels import stage


def test_a_later_stage_compiles_before_its_inputs_exist(compilations):
    first, operands = stage(jnp.outer, np.arange(3.0), np.arange(2.0))
    shapes = first.result_shapes(operands)
    assert shapes == jax.ShapeDtypeStruct((3, 2), np.float64)
    second, abstract = stage(jnp.multiply, shapes, 2.0)
    second.compiled(abstract)
    product = first(operands)
    compilations.clear()
    again, operands = stage(jnp.multiply, product, 3.0)
    assert operands[0] is product
    np.testing.assert_array_equal(again(operands), 3 * np.outer(np.arange(3), np.arange(2)))
    assert not compilations
