"""Learn a shrinkage intensity by gradient descent, inside a float32 JAX program."""

import jax
import jax.numpy as jnp

import mcalloc as mc

market = mc.GaussianMarket.equicorrelated(10)
samples = jax.vmap(lambda key: market.sample(key, 120))(jax.random.split(jax.random.key(0), 256))


def held_out_variance(logit: jax.Array) -> jax.Array:
    strategy = mc.Strategy(mc.MinVariance(bounds=(-0.1, 0.8)), mc.LedoitWolf(jax.nn.sigmoid(logit)))
    weights = jax.vmap(strategy)(samples[:, :20]).weights
    return jnp.einsum("btn,bn->bt", samples[:, 20:], weights).var(axis=1).mean()


step = jax.jit(jax.value_and_grad(held_out_variance))
logit = jnp.float32(0)
before, _ = step(logit)
for _ in range(50):
    after, slope = step(logit)
    logit -= 2 * slope
print(f"intensity 0.5 -> {jax.nn.sigmoid(logit):.3f}, variance {before:.3f} -> {after:.3f}, in {after.dtype}")
