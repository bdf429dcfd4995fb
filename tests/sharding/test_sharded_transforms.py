"""A transform along a sharded axis is distributed, and its spectrum stays where it lands."""

import json

import jax
import jax.numpy as jnp
import jax.scipy.fft
import numpy as np
import pytest
from jax import P, lax
from support import assert_close, on_cpu_devices, run_python
from support.meshes import (
    KINDS,
    assert_same_shardings,
    collectives,
    compiled_on,
    mesh_of,
    placed,
    run_sharded,
)
from support.rewriting import dumped, inputs

import jaxops
from jaxops import distributed

pytestmark = on_cpu_devices
fft = jnp.fft
SLABS, PENCILS = P(("x", "y")), P("x", "y")
(CUBE,), (PLANE,) = inputs("16 16 16 f8"), inputs("24 16 f8")


@pytest.fixture(autouse=True)
def _loops_stay_rolled(fuse_all, monkeypatch):
    """An unrolled loop would repeat the exchanges that these tests count."""
    monkeypatch.setenv("JAXOPS_DISABLE", "unroll_loops", prepend=",")


def wavenumbers(shape):
    return jnp.meshgrid(
        *map(fft.fftfreq, shape[:-1]), fft.rfftfreq(shape[-1]), indexing="ij", sparse=True
    )


def forces(x):
    k = wavenumbers(x.shape)
    potential = fft.rfftn(x) / sum(a * a for a in k).at[(0,) * x.ndim].set(1)
    return [fft.irfftn(1j * a * potential, x.shape) for a in k]


def round_trip(x):
    return forces(x)[0]


def in_fourier_space(x):
    def step(spectrum, _):
        product = fft.rfftn(jnp.sin(fft.irfftn(spectrum, x.shape)))
        return spectrum * jnp.exp(-(wavenumbers(x.shape)[0] ** 2)) + product, abs(spectrum).max()

    spectrum, peaks = lax.scan(step, fft.rfftn(x), length=3)
    return fft.irfftn(spectrum, x.shape), peaks


def shells(x):
    bins = (8 * sum(a * a for a in wavenumbers(x.shape)) + 0.01).astype(int)
    power = abs(fft.rfftn(x)) ** 2
    return (
        jnp.zeros(8)
        .at[bins]
        .add(power, out_sharding=P() if jax.typeof(x).sharding.mesh.explicit_axes else None)
    )


def padded(x):
    wide = [2 * n for n in x.shape]
    return fft.irfftn(fft.rfftn(x, wide) ** 2, wide)[tuple(map(slice, x.shape))]


# Each has the number of its transforms, of which each takes one exchange on slabs.
PROGRAMS = {
    "forces": (forces, None),
    "complex": (lambda x: fft.ifftn(jnp.tanh(fft.fftn(x + 1j) / 99)), 2),
    "a gradient": (jax.grad(lambda x: (round_trip(x) ** 3).sum()), 4),
    "a loop": (lambda x: lax.fori_loop(0, 3, lambda _, u: jnp.sin(round_trip(u)), x), 2),
    "a spectrum as a carry": (in_fourier_space, 4),
    "a branch": (lambda x: lax.cond(x.max() > 0, round_trip, jnp.sin, x), 2),
    "a mode is set": (lambda x: fft.irfftn(fft.rfftn(x).at[(1,) * x.ndim].set(7), x.shape), 2),
    "reductions": (lambda x: [f(abs(fft.rfftn(x)) + 1) for f in (jnp.sum, jnp.max, jnp.min)], 1),
    "a histogram": (shells, 1),
    "one axis at a time": (lambda x: fft.ifft(fft.fft(fft.fft(x), axis=0) * 2, axis=0), 2),
    "jaxops' own": (lambda x: jaxops.fft.idctn(jaxops.fft.dctn(x, norm="ortho") ** 2), 2),
    "cosines": (lambda x: jax.scipy.fft.idctn(jax.scipy.fft.dctn(x) ** 2), 2),
    "zero padding": (padded, 2),
}
REFUSED_ON_EXPLICIT_MESHES = ("jaxops' own", "cosines", "zero padding", "a mode is set")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("x", "spec"),
    [(CUBE, SLABS), (CUBE, PENCILS), (PLANE, SLABS)],
    ids=["slabs", "pencils", "rows"],
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_exchanges(name, x, spec, kind):
    if kind == "Explicit" and name in REFUSED_ON_EXPLICIT_MESHES:
        pytest.skip("the plain program is refused")
    (function, count), mesh = PROGRAMS[name], mesh_of(4, 2, kind=KINDS[kind])
    compiled = run_sharded(function, mesh, [spec], [x], slack=2000)
    found, count = collectives(compiled), count or 1 + x.ndim
    assert set(found) <= {"all-to-all", "all-reduce"} and " fft(" not in compiled.as_text()
    assert found["all-to-all"] == count if spec == SLABS else found["all-to-all"] <= 2 * count
    # An older XLA can crash on its own FFT of a sharded axis. Plain cosine transforms lose it.
    if jax.__version_info__ >= (0, 12) and name not in ("jaxops' own", "cosines"):
        assert_same_shardings(compiled, compiled_on(mesh, function, *placed(mesh, [spec], [x])))


@pytest.mark.parametrize("spec", [P(), P("x"), P(None, "x")])
def test_operands_are_sharded_to_match(spec):
    def function(x, table, k):
        return lax.fori_loop(
            0, 3, lambda _, u: fft.ifftn(fft.fftn(u) * table * k[:, None, None]), x + 0j
        )

    arrays = inputs("16 16 16 f8", "16 16 16 c16", "16 f8")
    compiled = run_sharded(function, mesh_of(4), [P("x"), spec, P("x")], arrays)
    body = max(compiled.as_text().split("\n\n"), key=lambda text: text.count("jaxops_"))
    assert body.count(" all-to-all(") == 2 and " all-gather(" not in body
    assert collectives(compiled)["all-to-all"] <= 2 + any(spec)


def test_a_step_along_the_axis_on_which_a_spectrum_has_landed():
    def function(x):
        return fft.irfftn(jnp.cumsum(fft.rfftn(x), 1), x.shape)

    assert collectives(run_sharded(function, mesh_of(4), [P("x")], [PLANE])) == {"all-to-all": 4}


def test_a_spectrum_waits_where_it_has_landed_while_xla_runs_other_steps():
    def function(x):
        spectrum = fft.rfftn(x)
        shifted = jnp.roll(fft.irfftn(spectrum * 2, x.shape), 1, 0)
        return fft.irfftn(fft.rfftn(shifted) * spectrum, x.shape)

    assert collectives(run_sharded(function, mesh_of(4), [P("x")], [PLANE]))["all-to-all"] == 4


def test_one_long_line_is_left_to_xla():
    (x,) = placed(mesh_of(4), [P("x")], inputs("64 f8"))
    (row,) = jaxops.explain(fft.rfft)(x).rows
    assert (row.action, row.reason) == ("xla", "no exchange can make its sharded axis whole")


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize("spec", [SLABS, PENCILS], ids=["slabs", "pencils"])
def test_kernels_pack_for_their_exchanges(spec, platform):
    x = jax.ShapeDtypeStruct((128,) * 3, "f4", sharding=jax.NamedSharding(mesh_of(4, 2), spec))
    (schedule,) = dumped(forces, x, files="*schedule.txt", platform=platform)
    packs = [line for line in schedule.splitlines() if "= pack(" in line]
    assert len(packs) == schedule.count("xla.jaxops_exchange") == (4 if spec == SLABS else 8)
    assert all(line.startswith("    ") for line in packs)  # Those lines lie within kernels.


def test_the_report_lists_the_exchanges():
    x = jax.ShapeDtypeStruct((64, 64, 64), "f8", sharding=jax.NamedSharding(mesh_of(8), P("x")))
    rows = [row for row in jaxops.explain(forces)(x).rows if row.action == "exchange"]
    sent = 8 * 64 * 33 * 16 * 7 // 8
    assert [row.reason for row in rows] == [f"each device sends {sent:,} bytes along x"] * 4


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_the_distributed_functions_fuse_with_their_neighbours(kind):
    mesh = mesh_of(4, kind=kind)
    where = {"mesh": mesh, "spec": P("x"), "spectrum_spec": P(None, "x")}

    def loss(x):
        return (distributed.irfftn(distributed.rfftn(x * x, **where) ** 2, **where) ** 2).sum()

    (x,) = placed(mesh, [P("x")], [CUBE])
    compiled = compiled_on(mesh, jaxops.accelerate(jax.grad(loss)), x)
    expected = jax.grad(lambda x: (fft.irfftn(fft.rfftn(x * x) ** 2) ** 2).sum())(CUBE)
    assert_close(compiled(x), np.asarray(expected), slack=200)
    assert collectives(compiled) == {"all-to-all": 4}
    with jax.set_mesh(mesh):
        rows = jaxops.explain(loss)(x).rows
    assert any(row.reason.startswith("fft, ifft along axis 0") for row in rows)


@pytest.mark.thorough
def test_memory_on_each_device_stays_level():
    runs = (run_python("benchmarks/distributed_memory.py", n, "--json").stdout for n in (8, 64))
    for rows in map(json.loads, runs):
        for name, row in rows.items():
            assert row["jaxops"] <= (8 if "forces" in name else 3.2), name
