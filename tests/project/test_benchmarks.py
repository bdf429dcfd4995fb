"""The benchmarks run, and the docs show their raw results. Nothing here depends on a time."""

import importlib.util
import json
import os
import re
import shutil
import sys

import jax
import numpy as np
import pytest
from PIL import Image
from support import ROOT, run_python


@pytest.fixture(autouse=True)
def _benchmarks_are_importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


@pytest.fixture
def checkout(tmp_path):
    """The pages, without any results."""
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    (tmp_path / "benchmarks/results").mkdir(parents=True)
    return tmp_path


ORIGIN = {"hardware": "abacus", "commit": "1234567", "versions": {"JAX": "1"}}


def record(*speedups, **more):
    cases = {f"case{i}": {"jaxops": 1.0, "XLA": ratio} for i, ratio in enumerate(speedups)}
    return {"unit": "ms", "cases": cases, **more}


def publish(checkout, suites, *options, check=True):
    from harness import raw

    for suite, cases in suites.items():
        path = checkout / f"benchmarks/results/{raw.stem_of('cpu', suite)}.json"
        raw.Output(path, ORIGIN).save(suite, cases)
    return run_python("benchmarks/publish.py", "--root", checkout, *options, check=check)


def test_docs_match_the_raw_files():
    run_python("benchmarks/publish.py", "--check")
    assert len((ROOT / "docs/benchmarks.md").read_text().splitlines()) < 250


def test_runs_of_one_commit_fill_one_raw_file(tmp_path):
    path = tmp_path / "raw.json"
    options = ("--no-peers", "--output", path, "--commit")
    output = run_python("benchmarks/run.py", "tiny", "--match", "T 8x8", *options, "abc")
    assert "| T 8x8 f32 |" in output.stdout
    run_python("benchmarks/run.py", "tiny", "loops", "--match", "^fft (8x8|1024) ", *options, "abc")
    results = json.loads(path.read_text())
    assert results["origin"]["commit"] == "abc"
    assert results["origin"]["versions"]["JAX"] == jax.__version__
    tiny, loops = (results["suites"][suite]["cases"] for suite in ("tiny", "loops"))
    assert list(tiny) == ["T 8x8 f32", "fft 8x8 c64"]
    assert tiny["T 8x8 f32"].keys() == {"jaxops", "XLA", "copy"}
    assert list(loops) == ["fft 1024 c64"]

    refused = run_python("benchmarks/run.py", "tiny", *options, "def", check=False)
    assert "one machine and one commit" in refused.stderr
    assert json.loads(path.read_text()) == results


@pytest.mark.parametrize("other", [{"hardware": "slide rule"}, {"versions": {"JAX": "2"}}])
def test_a_raw_file_refuses_another_machine(tmp_path, other):
    from harness import raw

    raw.Output(tmp_path / "raw.json", ORIGIN).save("fft", record(1))
    with pytest.raises(SystemExit, match="one machine and one commit"):
        raw.Output(tmp_path / "raw.json", ORIGIN | other)


def test_a_partial_run_keeps_only_cases_of_the_same_allocator(tmp_path):
    from harness import raw

    output = raw.Output(tmp_path / "raw.json", ORIGIN)
    output.save("fft", record(1, 2, failed={"case0": "wrong"}, skipped={"case2": "missing"}))
    output.save("fft", record(3), partial=True)
    assert raw.load(output.path)["suites"] == {"fft": record(3, 2, skipped={"case2": "missing"})}
    output.save("fft", record(4, allocator="default"), partial=True)
    assert raw.load(output.path)["suites"] == {"fft": record(4, allocator="default")}


def test_a_wrong_result_is_recorded_as_a_failure():
    from harness.case import Case, random_inputs
    from run import compile_suites, time_suite

    inputs = random_inputs("float32", (8,))
    case = Case("NaN", inputs, lambda x: x * np.nan, lambda x: x, tolerance=1, read_share=None)
    pending = compile_suites({"wrong": [case]})["wrong"]
    assert list(time_suite(pending, with_peers=False)["failed"]) == ["NaN"]


def test_the_host_gives_numpys_inverse_of_any_spectrum():
    from harness.case import Case, random_inputs
    from harness.measure import plain_result_on_host

    spectrum = np.random.default_rng(0).normal(size=(2048, 1026)).astype("f4").view("c8")
    case = Case("irfft", random_inputs("complex64"), None, jax.numpy.fft.irfft)
    result = plain_result_on_host(case, [jax.device_put(spectrum)])
    assert result.devices() == {jax.devices()[0]}
    np.testing.assert_allclose(result, np.fft.irfft(spectrum), atol=1e-6)


def test_a_missing_library_is_skipped_and_named(tmp_path):
    (tmp_path / "exponax.py").write_text("raise ImportError('not for this JAX')")
    path, search = tmp_path / "raw.json", os.pathsep.join([str(tmp_path), *sys.path])
    options = ("--match", "exponax", "--output", path, "--commit", "abc")
    output = run_python("benchmarks/run.py", "libraries", *options, PYTHONPATH=search)
    assert "`exponax_rollout` was skipped: exponax cannot be imported" in output.stdout
    assert list(json.loads(path.read_text())["suites"]["libraries"]["skipped"]) == [
        "exponax_rollout"
    ]


@pytest.mark.thorough
@pytest.mark.parametrize(
    "package",
    ["exponax", "jax_cfd", "jwave", "scico", "dLux", "jaxpm", "s2fft", "pdequinox", "blackjax"],
)
def test_library_jobs_give_their_plain_results(tmp_path, package):
    """Each job runs in a process of its own, because a library may change JAX's settings."""
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")
    path = tmp_path / "raw.json"
    options = ("--match", package.lower(), "--output", path, "--commit", "abc")
    # XLA's FFTs in JAX 0.11 can deadlock a pool of few threads, so the pool is made large.
    run_python("benchmarks/run.py", "libraries", *options, JAX_PLATFORMS="cpu", PJRT_NPROC="16")
    assert len(json.loads(path.read_text())["suites"]["libraries"]["cases"]) == 1


@pytest.mark.parametrize("gpu", [False, True], ids=["cpu", "gpu"])
def test_field_programs_accept_their_inputs(gpu):
    from cases import field_programs
    from harness.compiling import input_types

    for case in field_programs.suite(gpu):
        with jax.enable_x64(case.x64):
            results = jax.tree.leaves(jax.eval_shape(case.xla, *input_types(case)))
        assert {np.finfo(x.dtype).bits for x in results} == {64 if case.x64 else 32}, case.name


def test_a_first_call_leaves_the_users_caches_alone(tmp_path):
    path, caches = tmp_path / "raw.json", tmp_path / "caches"
    run_python(
        "benchmarks/study.py",
        *("first-calls", "--match", "^fft 1024 c64$", "--output", path, "--commit", "abc"),
        JAX_COMPILATION_CACHE_DIR=str(caches),
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    )
    cases = json.loads(path.read_text())["suites"]["first-calls"]["cases"]
    assert cases["operations: fft 1024 c64"].keys() == {"jaxops", "XLA"}
    assert not list(caches.glob("*"))


def test_publishing_caps_ratios_and_shows_losses_and_no_mean_of_few_cases(checkout):
    suites = {
        "libraries": record(0.1, 1, 1, 1, 1, 1000, skipped={"absent": "missing"}),
        "programs": record(0.5, 2, 2),
        "field-programs": record(2, 4),
        "idioms": record(4),
        "dct": record(9, 9, 9, 9, 9),
    }
    stale = publish(checkout, suites, "--check", check=False)
    assert stale.returncode == 1
    assert re.search("README.md.*programs.png", stale.stderr)
    publish(checkout, suites)
    readme, summary = (
        (checkout / page).read_text() for page in ("README.md", "docs/benchmarks.md")
    )
    assert re.search(r"libraries \| 1.00x \(0.10x\) \| - \|\n.*programs \| 2.00x \(0.50x\)", readme)
    assert "leave out `absent`" in readme
    assert "9.00" not in readme
    assert "| CPU | `programs` | case0 **0.50** |" in summary
    assert "| abacus | 1234567 |" in summary
    assert "| `case5` | 1 | 1000 | 1000.00 |" in (checkout / "docs/benchmark-cases.md").read_text()
    assert Image.open(checkout / "docs/images/programs.png").width > 100


def test_failed_cases_are_not_published(checkout):
    result = publish(checkout, {"fft": record(2, failed={"case0": "too far"})}, check=False)
    assert result.returncode == 1
    assert "case0: too far" in result.stderr


@pytest.mark.parametrize("gpu", [False, True], ids=["cpu", "gpu"])
def test_suites_have_enough_cases_with_names_of_their_own(gpu):
    from cases.suites import SUITES
    from reports.sections import DESCRIPTIONS

    for suite in DESCRIPTIONS:
        names = [case.name for case in SUITES[suite](gpu)]
        assert len(set(names)) == len(names), suite
        assert not names or len(names) >= 6, suite


def test_both_transforms_stay_inside_the_loop():
    """A round trip returns its input, so checking the result would not notice their loss."""
    from cases.loops import round_trips

    case = round_trips(1, (64,), "complex64", 10, gpu=False)
    for function in (case.xla, case.jaxops):
        hlo = jax.jit(function).lower(np.ones(64, "complex64")).compile().as_text()
        transforms = re.findall(r" (?:fft|custom-call)\(.*", hlo)
        assert len(transforms) == 2
        assert all("/while/body/" in line for line in transforms)
        assert " while(" in hlo


USERS_PROGRAM = """import jax, jax.numpy as jnp
from jax.lax import optimization_barrier as barrier
def run(x):
    x = jax.lax.fori_loop(0, 5, lambda i, x: barrier(jnp.fft.ifft(jnp.fft.fft(x) ** 2)), x)
    return jnp.sort(x.real)

def example():
    return run, (jnp.ones((500, 250), "complex64") / 250,)

def no_arguments():
    return run
"""


def test_profile_of_a_users_program(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_PROGRAM)
    output = run_python("benchmarks/kernels.py", f"{tmp_path}/mine.py:example", "T 8x8 f32").stdout
    rows = [line.split(" | ") for line in output.splitlines() if "mine.py:4" in line]
    # The loop's kernel runs five times, and reads and writes one megabyte each time.
    assert [(row[5], row[7]) for row in rows if row[1].startswith("jaxops_")] == [("5", "2")]
    assert re.search(r"\| sort \|.*mine.py:5 ", output.partition("Left to XLA")[2])
    assert re.search(r"\| jaxops_transpose\w* \| f32\[8,8\] \|", output)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("{}/mine.py:no_arguments", "must return a function and a tuple"),
        ("{}/mine.py:other", "defines no function 'other'"),
        ("nonsense", "no case, suite or file for nonsense"),
    ],
)
def test_profile_refuses_what_is_no_program(tmp_path, program, message):
    (tmp_path / "mine.py").write_text(USERS_PROGRAM)
    assert (
        message in run_python("benchmarks/kernels.py", program.format(tmp_path), check=False).stderr
    )
