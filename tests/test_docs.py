"""The manual's examples run, and it names everything."""

import re

import pytest
from support import ROOT

import torch_pool

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )


@pytest.mark.portable
@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_blocks(page)], ids=lambda p: p.name
)
def test_examples_run(page):
    exec(compile(python_blocks(page), str(page), "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_reference_has_every_name():
    text = (ROOT / "docs" / "reference.md").read_text()
    for module in (
        torch_pool,
        torch_pool.functional,
        torch_pool.nn,
        torch_pool.grad,
        torch_pool.reference,
    ):
        for name in module.__all__:
            assert re.sub(r"\dd$", "{1,2,3}d", name) in text
