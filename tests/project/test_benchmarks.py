"""The benchmarks run, and the docs show their raw results. Nothing here depends on a time."""

import json
import re
import shutil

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


def record(*speedups, hardware="abacus", **more):
    cases = {f"case{i}": {"jaxops": 1.0, "XLA": ratio} for i, ratio in enumerate(speedups)}
    return {"hardware": hardware, "versions": {"JAX": "1"}, "unit": "ms", "cases": cases, **more}


def publish(checkout, *options, check=True, **suites):
    (checkout / "benchmarks/results/cpu.json").write_text(json.dumps(suites))
    return run_python("benchmarks/publish.py", "--root", checkout, *options, check=check)


def test_docs_match_the_raw_files():
    run_python("benchmarks/publish.py", "--check")


def test_run_merges_into_a_raw_file(tmp_path):
    path = tmp_path / "raw.json"
    path.write_text(json.dumps({"dct": record(2)}))
    match = "T 8x8|^fft 1024 c64"
    output = run_python(
        "benchmarks/run.py", "tiny", "loops", "--match", match, "--no-peers", "--output", path
    )
    results = json.loads(path.read_text())
    assert results["dct"] == record(2)
    assert results["tiny"]["versions"]["JAX"] == jax.__version__
    assert results["tiny"]["cases"]["T 8x8 f32"].keys() >= {"jaxops", "XLA", "copy"}
    assert list(results["loops"]["cases"]) == ["fft 1024 c64"]
    assert "| T 8x8 f32 |" in output.stdout


def test_a_wrong_result_is_recorded_as_a_failure():
    from harness.case import Case, random_inputs
    from run import run_suite

    inputs = random_inputs("float32", (8,))
    case = Case("NaN", inputs, lambda x: x * np.nan, lambda x: x, tolerance=1, read_share=None)
    assert list(run_suite([case], with_peers=False)["failed"]) == ["NaN"]


def test_a_partial_run_keeps_only_cases_of_the_same_setup(tmp_path):
    from harness import raw

    path = tmp_path / "raw.json"
    raw.save(path, "fft", record(1, 2, failed={"case0": "wrong"}))
    raw.save(path, "fft", record(3), partial=True)
    assert raw.load(path) == {"fft": record(3, 2)}
    raw.save(path, "fft", record(4, hardware="slide rule"), partial=True)
    assert raw.load(path) == {"fft": record(4, hardware="slide rule")}


def test_publishing_shows_losses_and_no_mean_of_few_cases(checkout):
    suites = {"programs": record(0.5, 2, 2, 2, 4, 4), "dct": record(9, 9, 9, 9, 9)}
    stale = publish(checkout, "--check", check=False, **suites)
    assert stale.returncode == 1
    assert re.search("README.md.*programs.png", stale.stderr)
    publish(checkout, **suites)
    readme = (checkout / "README.md").read_text()
    assert "| whole programs | 2.00x (0.50x) | - |" in readme
    assert "9.00" not in readme
    assert "| CPU | `programs` | case0 | 0.50 |" in (checkout / "docs/benchmarks.md").read_text()
    assert Image.open(checkout / "docs/images/programs.png").width > 100


def test_failed_cases_are_not_published(checkout):
    result = publish(checkout, check=False, fft=record(2, failed={"case0": "too far"}))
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
