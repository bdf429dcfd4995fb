"""`python -m jaxops` runs a program as `python` does, but accelerated."""

import os
import re
import sys

import pytest
from support import run_python

CHECK = """
def is_accelerated(_=None):
    import jax
    lowered = jax.jit(jax.numpy.fft.fft).lower(jax.ShapeDtypeStruct((8,), "complex64"))
    return "jaxops" in lowered.as_text()
"""
ABOUT_ITSELF = """
import sys
print(sys.argv, sys.path, __name__, globals().get("__file__"), __spec__ and __spec__.name)
print(sys.flags, sys.warnoptions, sorted(globals()), "jax" in sys.modules)
def fail():
    raise KeyError("lost")
sys.exit(3) if "--exit" in sys.argv else fail()
"""


@pytest.fixture
def script(tmp_path):
    def written(text):
        (tmp_path / "mine.py").write_text(text)
        return tmp_path / "mine.py"

    return written


@pytest.mark.parametrize(
    ("flags", "program"),
    [
        ([], ["{}", "--report", "a b", "-h"]),
        (["-W", "ignore", "-uB"], ["-m", "mine", "--exit"]),
        ([], ["-c", ABOUT_ITSELF, "--"]),
        ([], ["missing.py"]),
    ],
)
def test_the_program_cannot_tell(script, flags, program):
    file = script(ABOUT_ITSELF)
    program = [word.format(file) for word in program]
    path = os.pathsep.join([str(file.parent), *filter(None, sys.path)])
    plain, ours = (
        run_python(*flags, *runner, *program, check=False, PYTHONPATH=path)
        for runner in ([], ["-m", "jaxops"])
    )
    assert plain.returncode
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        plain.returncode,
        plain.stdout,
        plain.stderr,
    )


@pytest.mark.parametrize("first", ["jax.numpy", "jaxops"])
def test_a_script_sets_jax_up_before_its_import(script, first):
    text = f"import os\nos.environ['JAX_ENABLE_X64'] = '1'\nimport {first}\nimport jax\n{CHECK}"
    text += "print(jax.numpy.ones(1).dtype, is_accelerated())"
    assert run_python("-m", "jaxops", script(text)).stdout == "float64 True\n"


def test_children_are_accelerated_and_print_no_report(script):
    text = f"""{CHECK}
if __name__ == "__main__":
    import multiprocessing
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(is_accelerated, [0]))
    import jax
"""
    result = run_python("-m", "jaxops", "--report", script(text), JAX_PLATFORMS="cpu")
    assert result.stdout == "[True]\n" * 3
    assert result.stderr.count("jaxops accelerated") == 1


def test_the_users_own_sitecustomize_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("VALUE = 7")
    program = f"{CHECK}import sys; print(sys.modules['sitecustomize'].VALUE, is_accelerated())"
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert run_python("-m", "jaxops", "-c", program, PYTHONPATH=path).stdout == "7 True\n"


REPORTED = """
import sys
import jax, jax.numpy as jnp

@jax.jit
def step(x):
    return jnp.fft.ifft(jnp.cumsum(jnp.fft.fft(x), 0))

@jax.jit
def blur(x):
    return jax.scipy.signal.convolve2d(x, x[:33, :33], "same")

step(jnp.ones((8, 64))), step(jnp.ones((64, 64))), blur.lower(jnp.ones((256, 256)))
jnp.fft.fft(jnp.ones(8))
sys.exit(4)
"""


def test_the_report(script):
    result = run_python("-m", "jaxops", "--report", script(REPORTED), check=False)
    assert (result.returncode, result.stdout) == (4, "")
    report = result.stderr[result.stderr.index("jaxops accelerated") :]
    assert max(map(len, report.splitlines())) <= 100
    report = " ".join(report.split())
    assert report.startswith("jaxops accelerated 2 functions.")
    assert re.search(
        r"step \(mine.py:5\), the largest of 2 .*: accelerated.*`cumsum` at mine.py:7", report
    )
    assert re.search(r"blur \(mine.py:9\): not accelerated.*--large-convolutions", report)
    assert re.search(r"fft \(called at mine.py:14\).*Jit the function around it", report)
    assert re.search(r"\d other programs? had nothing to gain", report)


def test_the_option_for_convolutions(script):
    options = ("--large-convolutions", "--report")
    result = run_python("-m", "jaxops", *options, script(REPORTED), check=False)
    assert "jaxops accelerated 3 functions." in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--report"], "a script, -m or -c must follow"), (["--rport", "a.py"], "--rport")],
)
def test_a_bad_command_line(arguments, message):
    result = run_python("-m", "jaxops", *arguments, check=False)
    assert result.returncode == 2 and message in result.stderr
