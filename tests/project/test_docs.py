"""The documentation's examples run, and its links and reference are current."""

import collections
import doctest
import re

import jax
import jax.numpy as jnp
import pytest
from support import ROOT, library, run_python

import jaxops

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
LIBRARIES = ("flax.nnx", "equinox", "numpyro")
every_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES.keys())


def test_reference_matches_the_docstrings():
    assert PAGES["api.md"].read_text() == run_python("scripts/api_reference.py").stdout


def examples():
    """A page's examples run in one namespace, but a recipe for another library runs on its own."""
    found = collections.defaultdict(str)
    for name, page in PAGES.items():
        for block in re.findall(r"```pycon\n(.*?)```", page.read_text(), re.S):
            found[next((x for x in LIBRARIES if x.partition(".")[0] in block), name)] += block
    return found


@pytest.mark.whole
@pytest.mark.parametrize("name", examples())
def test_examples(name):
    text = examples()[name]
    if name in LIBRARIES:
        library(name)
    if "make_mesh" in text and jax.device_count() < 8:
        pytest.skip("needs 8 devices")
    names = {"jax": jax, "jnp": jnp, "jaxops": jaxops}
    with jax.enable_x64(False):
        result = doctest.DocTestRunner().run(
            doctest.DocTestParser().get_doctest(text, names, name, None, 0)
        )
    assert result.attempted > 0
    assert result.failed == 0


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
