"""Runs as one of two processes that share a pencil transform; see test_distributed.py."""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops import distributed

if __name__ == "__main__":
    address, rank = sys.argv[1:]
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(
        address,
        2,
        int(rank),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    mesh, spec = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("x", "y")), jax.P("x", "y")
    values = np.random.default_rng(0).standard_normal((8, 12, 10), np.float32)
    x = jax.make_array_from_callback(
        values.shape, jax.NamedSharding(mesh, spec), values.__getitem__
    )
    where = {"mesh": mesh, "spec": spec}

    def round_trip(x):
        return distributed.irfftn(distributed.rfftn(x, **where), **where)

    def unedited(x):
        spectrum = jnp.fft.rfftn(x)
        return jnp.fft.irfftn(spectrum * abs(spectrum).max())

    accelerated = jax.jit(jaxops.accelerate(unedited)).lower(x).compile()
    assert "all-to-all" in accelerated.as_text() and "all-gather" not in accelerated.as_text()
    for result, expected in [
        (accelerated(x) / abs(np.fft.rfftn(values)).max(), values),
        (distributed.rfftn(x, **where), np.fft.rfftn(values)),
        (jax.jit(round_trip)(x), values),
        (jax.jit(jax.grad(lambda x: jnp.sum(round_trip(x) ** 3)))(x), 3 * values**2),
    ]:
        assert len(result.addressable_shards) == 2
        for shard in result.addressable_shards:
            np.testing.assert_allclose(shard.data, expected[shard.index], atol=1e-4)
    jax.distributed.shutdown()
