"""Jobs on third-party JAX libraries, each after one of the library's own tutorials.

The libraries are called as they are. A job keeps its tutorial's physics, takes random inputs, and
runs fewer steps. Each function here has the form of those in programs.py, and imports its library
itself, so that a missing library costs only its own job.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from cases.programs import Program, accelerated, matmul_tolerance, repeat
from harness.case import Case, Noise, OptionalCase, random_inputs


def exponax_rollout(large: bool) -> Program:
    """The quickstart's Kuramoto-Sivashinsky trajectory, for an ensemble of initial states."""
    import exponax

    members, n, steps = 8192 if large else 128, 200, 100
    stepper = exponax.stepper.KuramotoSivashinskyConservative(1, 100.0, n, 0.1)
    trajectories = jax.vmap(exponax.rollout(stepper, steps, include_init=True))
    return trajectories, lambda noise: [0.3 * noise((members, 1, n), "float32")]


def jax_cfd_turbulence(large: bool) -> Program:
    """The spectral solver's forced turbulence, by Crank-Nicolson and Runge-Kutta steps."""
    from jax_cfd import base, spectral

    n, viscosity = 2048 if large else 256, 1e-3
    grid = base.grids.Grid((n, n), domain=((0, 2 * np.pi),) * 2)
    dt = base.equations.stable_time_step(7, 0.5, viscosity, grid)
    flow = spectral.equations.ForcedNavierStokes2D(viscosity, grid, smooth=True)
    two_steps = base.funcutils.repeated(spectral.time_stepping.crank_nicolson_rk4(flow, dt), 2)

    def frames(vorticity: Array) -> Array:
        _, spectra = base.funcutils.trajectory(two_steps, 2)(jnp.fft.rfftn(vorticity))
        return jnp.fft.irfftn(spectra, axes=(1, 2))

    return frames, random_inputs("float32", (n, n))


def jwave_gradient(large: bool) -> Program:
    """The gradient of what a ring of sensors records, with respect to the speed of sound."""
    from jwave import FourierSeries
    from jwave.acoustics import simulate_wave_propagation
    from jwave.geometry import Domain, Medium, Sensors, TimeAxis, points_on_circle

    n, steps, spacing = 1024 if large else 128, 16, 1e-4
    domain = Domain((n, n), (spacing, spacing))
    dt = 0.3 * spacing / 1600
    times = TimeAxis(dt, (steps - 0.5) * dt)
    sensors = Sensors(positions=points_on_circle(32, n // 4, (n // 2, n // 2)))

    def energy(speed: Array, pressure: Array) -> Array:
        medium = Medium(domain=domain, sound_speed=FourierSeries(speed, domain))
        start = FourierSeries(pressure, domain)
        return (simulate_wave_propagation(medium, times, p0=start, sensors=sensors) ** 2).mean()

    return jax.grad(energy), lambda noise: [
        1500 + 20 * noise((n, n, 1), "float32"),
        noise((n, n, 1), "float32"),
    ]


def scico_deconvolution(large: bool) -> Program:
    """Total-variation deconvolution of a circular blur: ten iterations of ADMM.

    The solver's set-up cannot be traced, so the job is a loop over its `step` and its state.
    """
    from scico import functional, linop, loss
    from scico.optimize import admm

    shape = (2048, 2048) if large else (256, 256)
    blur = linop.CircularConvolve(jnp.full((5, 5), 1 / 25), shape)
    blurred = blur(jnp.asarray(np.random.default_rng(0).random(shape, np.float32)))
    differences = linop.FiniteDifference(shape, circular=True)
    solver = admm.ADMM(
        loss.SquaredL2Loss(blurred, blur),
        [0.02 * functional.L21Norm()],
        [differences],
        [0.5],
        subproblem_solver=admm.CircularConvolveSolver(),
    )

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        solver.x, solver.z_list, solver.u_list = state[0], [state[1]], [state[2]]
        solver.step()
        return solver.x, solver.z_list[0], solver.u_list[0]

    def restore(guess: Array) -> Array:
        edges = differences(guess)
        return repeat(step, (guess, edges, jnp.zeros_like(edges)), 10)[0]

    return restore, random_inputs("float32", shape)


def dlux_phase_retrieval(large: bool) -> Program:
    """The gradient of a telescope image's likelihood, with respect to Zernike coefficients.

    The tutorial reaches the focal plane by matrix products, which jaxops leaves alone. This job
    takes dLux's FFT propagator instead, at one wavelength, for a batch of exposures.
    """
    import dLux

    n, exposures = (512, 16) if large else (256, 1)
    diameter, modes = 2.4, range(4, 11)

    def misfit(coefficients: Array, counts: Array, basis: Array, aperture: Array) -> Array:
        pupil = dLux.BasisOptic(basis, aperture, 1e-7 * coefficients, normalise=True)
        optics = dLux.LayeredOpticalSystem(n, diameter, [pupil, dLux.FFT(pad=4, crop=4)])
        expected = 1e5 * optics.propagate_mono(1e-6) + 1
        return (expected - counts * jnp.log(expected)).sum()

    coordinates = dLux.utils.pixel_coords(n, diameter)
    zernikes = dLux.utils.zernike_basis(list(modes), coordinates, diameter)
    disc = dLux.utils.circle(coordinates, diameter / 2)

    def inputs(noise: Noise) -> list[Array]:
        counts = noise((exposures, n, n), "float32") ** 2
        return [noise((exposures, len(modes)), "float32"), counts, zernikes, disc]

    return jax.vmap(jax.grad(misfit), (0, 0, None, None)), inputs


def jaxpm_density(large: bool) -> Program:
    """A Gaussian field, its particles' second-order displacements, and their density on a mesh."""
    import jax_cosmo
    from jaxpm import painting, pm

    n = 256 if large else 48

    def density(matter: Array, seed: Array) -> Array:
        # Each library caches its own growth factors in a cosmology, so they cannot share one.
        cosmology = functools.partial(jax_cosmo.Planck15, Omega_c=matter, sigma8=0.8)
        k = jnp.logspace(-4, 1, 128)
        power = jax_cosmo.power.linear_matter_power(cosmology(), k)
        field = pm.linear_field((n,) * 3, (4.0 * n,) * 3, lambda x: jnp.interp(x, k, power), seed)
        displacements, _, _ = pm.lpt(cosmology(), field, a=0.5, order=2)
        return painting.cic_paint_dx(displacements)

    return density, lambda noise: [jnp.float32(0.25), jax.random.PRNGKey(0)]


def s2fft_round_trip(large: bool) -> Program:
    """The quickstart's spherical harmonic transform and its inverse, in double precision."""
    import s2fft

    bandlimit = 256 if large else 64

    def round_trip(signal: Array) -> Array:
        harmonics = s2fft.forward(signal, bandlimit, method="jax")
        return s2fft.inverse(harmonics, bandlimit, method="jax")

    return round_trip, random_inputs("complex128", (bandlimit, 2 * bandlimit - 1))


def pdequinox_training(large: bool) -> Program:
    """The loss and gradient of the quickstart's training step, for its Fourier neural operator."""
    import equinox
    import pdequinox

    batch, n = (32, 256) if large else (4, 64)
    network = pdequinox.arch.ClassicFNO(2, 1, 1, key=jax.random.PRNGKey(0))
    weights, structure = equinox.partition(network, equinox.is_array)

    def loss(weights: Any, forces: Array, displacements: Array) -> Array:
        predicted = jax.vmap(equinox.combine(weights, structure))(forces)
        return ((predicted - displacements) ** 2).mean()

    fields = random_inputs("float32", (batch, 1, n, n), (batch, 1, n, n))
    return jax.value_and_grad(loss), lambda noise: [weights, *fields(noise)]


def blackjax_diagnostics(large: bool) -> Program:
    """The effective sample size and R-hat of each parameter's chains, in double precision."""
    from blackjax import diagnostics

    def diagnose(draws: Array) -> tuple[Array, Array]:
        size = diagnostics.effective_sample_size(draws)
        return size, diagnostics.potential_scale_reduction(draws)

    return diagnose, random_inputs("float64", (4, 1000, 8192 if large else 256))


@contextlib.contextmanager
def _matmul_precision_kept() -> Iterator[None]:
    """Undoes what importing scico does to JAX's precision, which would slow down other cases."""
    name = "jax_default_matmul_precision"
    before = jax.config.values[name]
    try:
        yield
    finally:
        jax.config.update(name, before)


def suite(gpu: bool) -> list[OptionalCase]:
    def job(
        package: str, program: Callable[[bool], Program], tolerance: float, x64: bool = False
    ) -> OptionalCase:
        def build() -> Case:
            with _matmul_precision_kept(), jax.enable_x64(x64):
                return accelerated(program, gpu, tolerance, x64)

        return OptionalCase(program.__name__, package, build)

    double, matmul = functools.partial(job, tolerance=1e-10, x64=True), matmul_tolerance(gpu)
    return [
        job("exponax", exponax_rollout, 1e-4),
        job("jax-cfd", jax_cfd_turbulence, 1e-4),
        job("jwave", jwave_gradient, 1e-3),
        job("scico", scico_deconvolution, 1e-4),
        job("dLux", dlux_phase_retrieval, max(matmul, 1e-3)),
        job("jaxpm", jaxpm_density, 1e-3),
        double("s2fft", s2fft_round_trip),
        job("pdequinox", pdequinox_training, matmul),
        double("blackjax", blackjax_diagnostics),
    ]
