"""The examples and the report, run as a user runs them."""

import re
import wave

import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile
from support import run_python


def test_report_names_both_modules():
    report = run_python("-m", "jaxops", JAXOPS_ISA="baseline", JAXOPS_HUGE_PAGES="0").stdout
    rows = dict(map(str.strip, line.split(":", 1)) for line in report.splitlines())
    assert rows["CPU module"] == "loaded"
    assert re.fullmatch("loaded|not loaded: it was not built", rows["CUDA module"])
    assert re.match("will be used|not used", rows["GPU"])
    assert rows["instruction set"].startswith("baseline")
    assert rows["huge pages"] == "off"


def test_unknown_instruction_set_is_refused():
    result = run_python("-c", "import jaxops", check=False, JAXOPS_ISA="mmx")
    assert "JAXOPS_ISA: " in result.stderr
    assert "got 'mmx'" in result.stderr


def test_quickstart_on_a_users_picture(tmp_path):
    Image.effect_mandelbrot((101, 67), (-2, -1, 1, 1), 30).save(tmp_path / "grey.png")
    output = run_python(
        "examples/quickstart.py", tmp_path / "grey.png", "--output", tmp_path / "out.png"
    )
    assert "matches jax.numpy" in output.stdout
    assert "a call has 242 transforms" in output.stdout and "x as fast" in output.stdout
    assert Image.open(tmp_path / "out.png").size == (202, 67)


def test_quickstart_shows_a_picture_of_16_bits(tmp_path):
    ramp = np.linspace(0.2, 0.8, 64) * np.ones((48, 1))
    Image.fromarray((65535 * ramp).astype("u2")).save(tmp_path / "in.png")
    run_python("examples/quickstart.py", tmp_path / "in.png", "--output", tmp_path / "out.png")
    recovered = np.asarray(Image.open(tmp_path / "out.png"))[:, 64:, 0] / 255
    assert abs(recovered - ramp).mean() < 0.02


def test_quickstart_names_an_unreadable_picture():
    result = run_python("examples/quickstart.py", "LICENSE", check=False)
    assert result.returncode == 2
    assert "cannot read a picture from LICENSE" in result.stderr


@pytest.mark.thorough
def test_covariance_example():
    assert "match the closed form" in run_python("examples/covariance.py").stdout


@pytest.mark.thorough
def test_neural_operator_example():
    assert "matches jax.numpy" in run_python("examples/neural_operator.py", "--steps", 2).stdout


@pytest.mark.thorough
def test_blend_example(tmp_path):
    assert (
        "satisfies"
        in run_python("examples/poisson_blend.py", "--output", tmp_path / "out.png").stdout
    )
    assert Image.open(tmp_path / "out.png").width > 1000


@pytest.mark.thorough
def test_power_spectrum_example(tmp_path):
    output = run_python(
        "examples/power_spectrum.py", "--size", 32, "--output", tmp_path / "out.png"
    )
    assert "Parseval" in output.stdout
    assert Image.open(tmp_path / "out.png").width > 100


@pytest.mark.thorough
def test_turbulence_example(tmp_path):
    arguments = ("--size", 48, "--steps", 5, "--output", tmp_path / "out.png")
    output = run_python("examples/turbulence.py", *arguments).stdout
    assert float(re.search(r"differs from jax.numpy's by (\S+)\. ", output)[1]) < 1e-5
    assert re.search(r"turbulence.py:\d+ +kernel ", output)
    assert Image.open(tmp_path / "out.png").width > 100


@pytest.mark.thorough
@pytest.mark.parametrize(("width", "channels", "rate"), [(1, 1, 8000), (3, 2, 44100)])
def test_denoise_example_on_a_users_file(tmp_path, width, channels, rate):
    time = np.arange(rate)[:, None] / rate
    tone = 0.5 * np.sin(2 * np.pi * 440 * time) * (time > 0.5) * np.ones(channels)
    noisy = tone + np.random.default_rng(0).normal(0, 0.05, tone.shape)
    words = (noisy * 2**31).astype("<i4").view("u1").reshape(-1, 4)[:, -width:]
    with wave.open(str(tmp_path / "in.wav"), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes((words ^ 128 * (width == 1)).tobytes())
    run_python("examples/denoise.py", tmp_path / "in.wav", "--output", tmp_path / "out.wav")
    written_rate, samples = wavfile.read(tmp_path / "out.wav")
    clean = samples / 128 - 1 if width == 1 else samples / 2**31
    assert written_rate == rate
    assert np.std(clean.reshape(tone.shape) - tone) < np.std(noisy - tone) / 2
    assert Image.open(tmp_path / "out.png").width > 1000


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("dtype", "size", "offset"), [("i2", 2**15, 0), ("u1", 2**7, 127), ("f4", 1e-15, 0)]
)
def test_denoise_example_sees_past_digital_silence(tmp_path, dtype, size, offset):
    """It lies at the start of one channel, in many gaps of another, and throughout the third."""
    time = np.arange(24000)[:, None] / 8000
    sounds = np.hstack([time > 1, time % 0.3 > 0.1, time < 0])
    tone = 0.5 * np.sin(2 * np.pi * 440 * time) * (time > 2.4) * sounds
    noisy = tone + np.random.default_rng(0).normal(0, 0.05, tone.shape) * sounds
    wavfile.write(tmp_path / "in.wav", 8000, (noisy * size + offset).astype(dtype))
    run_python("examples/denoise.py", tmp_path / "in.wav", "--output", tmp_path / "out.wav")
    clean = (wavfile.read(tmp_path / "out.wav")[1].astype(float) - offset) / size
    assert (np.std(clean - tone, 0) <= np.std(noisy - tone, 0) / 2).all()


def test_denoise_example_refuses_a_silent_file(tmp_path):
    wavfile.write(tmp_path / "in.wav", 8000, np.zeros(8000, "i2"))
    arguments = (tmp_path / "in.wav", "--output", tmp_path / "out.wav")
    result = run_python("examples/denoise.py", *arguments, check=False)
    assert result.returncode == 2
    assert "digital silence" in result.stderr


def test_denoise_example_names_an_unreadable_file():
    assert (
        "cannot read a WAV file from LICENSE"
        in run_python("examples/denoise.py", "LICENSE", check=False).stderr
    )


@pytest.mark.thorough
def test_smoothing_example(tmp_path):
    output = run_python(
        "examples/smoothing.py", "--size", 20000, "--output", tmp_path / "out.png"
    ).stdout
    assert float(re.search(r"fell from 0.5 to (\S+),", output)[1]) < 0.1
    assert Image.open(tmp_path / "out.png").width > 1000


@pytest.mark.thorough
def test_equaliser_example(tmp_path):
    arguments = "--seconds", 0.5, "--output", tmp_path / "out.png"
    output = run_python("examples/equaliser.py", *arguments).stdout
    assert float(re.search(r"dB to (\S+) dB", output)[1]) < -35
    assert Image.open(tmp_path / "out.png").width > 1000


@pytest.mark.thorough
def test_implicit_heat_example():
    output = run_python("examples/implicit_heat.py", "--points", 300).stdout
    assert "operations on bands" in output
    assert re.search(r"the fit found \[ *0.2 +-0.4 +0.3 *]", output)
