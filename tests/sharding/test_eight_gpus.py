"""Compiles for eight H100s without running, which needs JAX's CUDA plugin but no GPU."""

import importlib.util
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.experimental import topologies
from support.meshes import collectives

import jaxops
from jaxops._core import native

H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 minor: 0 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  l2_cache_size: 52428800  device_memory_size: 84978434048  memory_bandwidth: 3352320000000
}
"""
HAS_PLUGIN = any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))
pytestmark = pytest.mark.skipif(
    not (HAS_PLUGIN and native.BACKENDS["cuda"].module),
    reason="needs JAX's CUDA plugin and jaxops' module",
)


def forces(x):
    k = jnp.meshgrid(*[jnp.fft.fftfreq(512)] * 2, jnp.fft.rfftfreq(512), indexing="ij", sparse=True)
    potential = jnp.fft.rfftn(x) / sum(a * a for a in k).at[0, 0, 0].set(1)
    return [jnp.fft.irfftn(1j * a * potential) for a in k]


def filtered(x):
    return (jnp.fft.irfft2(jnp.fft.rfft2(x * x) ** 2) ** 2).sum(0)


@pytest.mark.parametrize(
    ("function", "spec", "expected", "kernels"),
    [
        (forces, P(("x", "y")), {"all-to-all": 4}, 9),
        (forces, P("x", "y"), {"all-to-all": 8}, 9),
        (filtered, P(("x", "y")), {"all-reduce": 1}, 3),
    ],
    ids=["slabs", "pencils", "a batch"],
)
def test_collectives_and_kernels(function, spec, expected, kernels):
    devices = topologies.get_topology_desc(
        platform="cuda", target_config=H100, topology="1x1x8"
    ).devices
    mesh = jax.sharding.Mesh(np.reshape(devices, (4, 2)), ("x", "y"))
    x = jax.ShapeDtypeStruct((512,) * 3, "f4", sharding=jax.NamedSharding(mesh, spec))
    with jax.enable_x64(False):
        compiled = jax.jit(jaxops.accelerate(function)).lower(x).compile()
    text = compiled.as_text()
    assert collectives(compiled) == expected
    assert text.count('target="jaxops_fused') == kernels and " fft(" not in text
    # No operation of XLA's writes a whole shard, as it would to pack or to unpack one.
    shapes = re.findall(r"= \w+\[([\d,]+)\]\S* (?:fusion|copy|transpose)\(", text)
    assert all(np.prod(list(map(int, shape.split(",")))) < x.size / 16 for shape in shapes)
