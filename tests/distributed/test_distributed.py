import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from support import assert_close, compiled_text, on_cpu_devices, random_values, seeds
from support.meshes import mesh_of

import jaxops
from jaxops import distributed


def exchanges(function, x):
    text = compiled_text(function, x)
    assert not re.search(r" (all-gather|collective-permute)[-\w]*\(", text)
    return len(re.findall(r" all-to-all(?:-start)?\(", text))


def check_round_trip(x, mesh, spec, spectrum_spec, real, **arguments):
    """Checks the values, shardings and gradients of a transform and of its inverse."""
    names = ("rfftn", "irfftn") if real else ("fftn", "ifftn")
    specs = [spec, spec if spectrum_spec is None else spectrum_spec]
    for name in names:

        def transform(x, name=name):
            return getattr(distributed, name)(
                x, **arguments, mesh=mesh, spec=spec, spectrum_spec=spectrum_spec
            )

        def local(x, name=name):
            return getattr(jaxops.fft, name)(x, **arguments)

        expected = getattr(np.fft, name)(x, **arguments)
        cotangent = random_values(expected.shape, expected.dtype, seed=1)
        placed = [
            jax.device_put(a, NamedSharding(mesh, s))
            for a, s in zip((x, cotangent), specs, strict=True)
        ]
        result, pull_back = jax.vjp(transform, placed[0])
        assert_close(result, expected, slack=2)
        assert result.sharding.is_equivalent_to(placed[1].sharding, x.ndim)
        assert_close(
            pull_back(placed[1])[0], np.asarray(jax.vjp(local, x)[1](cotangent)[0]), slack=2
        )
        assert exchanges(pull_back, placed[1]) == exchanges(transform, placed[0])
        x, specs = cotangent, specs[::-1]


@pytest.mark.thorough
@on_cpu_devices
@pytest.mark.parametrize("seed", seeds(24))
def test_random_meshes_and_specs(seed):
    rng = np.random.default_rng(seed)
    shapes = [(4,), (8,), (2, 2), (2, 4), (4, 2), (2, 2, 2), (1, 4)]
    mesh = mesh_of(*shapes[seed % 7], kind=[AxisType.Auto, AxisType.Explicit][seed // 7 % 2])
    rank, real = rng.integers(2, 5), seed % 2 == 0
    entries = [[] for _ in range(rank)]
    for name in rng.permutation(mesh.axis_names).tolist():
        entries[rng.integers(rank)].append(name)
    spec = P(*(tuple(names) or None for names in entries))
    shape = [
        8 * int(rng.integers(1, 3)) if names or i < 2 else int(rng.integers(2, 8))
        for i, names in enumerate(entries)
    ]
    axes = rng.permutation(rank)[: rng.integers(2, rank + 1)].tolist()
    arguments = {"s": [shape[axis] for axis in axes], "axes": axes}
    spectrum_spec = None
    if seed % 3 == 0 or (real and entries[axes[-1]]):
        if real and rank == 2 and len(entries[axes[-1]]):
            shape[axes[-1]] = arguments["s"][-1] = 16
        spectrum_spec = distributed.best_spectrum_spec(
            shape, **arguments, mesh=mesh, spec=spec, real=real
        )
    x = random_values(shape, np.float64 if real else np.complex128, seed)
    check_round_trip(
        x, mesh, spec, spectrum_spec, real, **arguments, norm=[None, "ortho"][seed % 2]
    )


@on_cpu_devices
@pytest.mark.parametrize(
    ("real", "shape", "axes", "mesh", "spec", "one_way", "there_and_back"),
    [
        (False, (8, 8), (0, 1), (4,), P("x"), 1, 2),
        (True, (8, 8), (0, 1), (4,), P("x"), 2, 2),
        (True, (8, 8, 8), (0, 1, 2), (8,), P("x"), 1, 2),
        (False, (8, 8, 8), (0, 1, 2), (2, 4), P("x", "y"), 1, 2),
        (True, (8, 8, 30), (0, 1, 2), (2, 4), P("x", "y"), 1, 2),
        (True, (8, 8, 12), (0, 1, 2), (2, 4), P("x", "y"), 2, 3),
        (False, (4, 4, 4), (0, 1, 2), (2, 4), P("x", "y"), 2, 4),
        (False, (8, 6, 6), (1, 2), (4,), P("x"), 0, 0),
    ],
)
def test_fewest_exchanges(real, shape, axes, mesh, spec, one_way, there_and_back):
    where = {"axes": axes, "mesh": mesh_of(*mesh), "spec": spec}
    x = jax.device_put(random_values(shape, np.float32), NamedSharding(where["mesh"], spec))
    transform = distributed.rfftn if real else distributed.fftn
    best = distributed.best_spectrum_spec(shape, **where, real=real)
    assert exchanges(lambda x: transform(x, **where, spectrum_spec=best), x) == one_way
    assert exchanges(lambda x: transform(x, **where), x) == there_and_back


@on_cpu_devices
def test_cropping_padding_and_vmap():
    where = {"s": (12, 5, 7), "axes": (0, 1, 2), "mesh": mesh_of(4), "spec": P("x")}
    x = random_values((8, 3, 6, 5), np.float64)
    result = jax.jit(jax.vmap(lambda x: distributed.rfftn(x, **where), 1))(x)
    assert_close(result, np.fft.rfftn(np.moveaxis(x, 1, 0), (12, 5, 7), (1, 2, 3)))


@pytest.mark.parametrize("real", [False, True])
def test_one_device(real):
    x = random_values((6, 10, 8), np.float32 if real else np.complex64)
    check_round_trip(x, mesh_of(1, 1), P("x", "y"), P(None, "x", "y"), real)


@pytest.mark.parametrize(
    ("shape", "arguments", "message"),
    [
        (
            (6, 8),
            {"spec": P("x")},
            r"spec must split each axis evenly.*axis 0 of shape \(6, 8\) into 4",
        ),
        ((8, 8), {"spec": P(None, "x")}, r"axis 1 of shape \(8, 5\).*best_spectrum_spec"),
        ((8, 8), {"spec": P("z")}, "distinct axes of the mesh"),
        ((8,), {"spec": P("x", None)}, "at most 1 entries"),
        ((8, 6), {"spec": P("x"), "spectrum_spec": P()}, "the same mesh axes"),
        ((8,), {"spec": P("x"), "s": (6,)}, "move to another axis"),
    ],
)
def test_sizes_that_cannot_be_split(shape, arguments, message):
    mesh = jax.sharding.AbstractMesh((4,), ("x",))
    with pytest.raises(ValueError, match=f"distributed.rfftn: .*{message}"):
        distributed.rfftn(jnp.ones(shape), mesh=mesh, **arguments)


@pytest.mark.thorough
@on_cpu_devices
def test_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, Path(__file__).with_name("pencil_process.py"), address]
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    processes = [subprocess.Popen([*command, rank], env=environment) for rank in "01"]
    try:
        assert [process.wait(180) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
