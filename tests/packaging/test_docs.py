"""The manual's examples run, and it names everything."""

import inspect
import re
import subprocess

import pytest

import torch_pool

from support import ROOT, python_blocks

REFERENCE = ROOT / "docs" / "reference.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.portable
@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_blocks(page)], ids=lambda p: p.name
)
def test_examples_run(page):
    exec(compile(python_blocks(page), str(page), "exec"), {})


def sections(page):
    """The text under each heading, by the heading's anchor."""
    parts = re.split(r"^#+ (.*)$", page.read_text(), flags=re.MULTILINE)[1:]
    anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in parts[::2]]
    return dict(zip(anchors, parts[1::2], strict=True))


def names_in(text):
    """The names that start a code span or a signature. `pool{1,2}d` stands for two."""
    text = re.sub(r"^```python\n.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)
    found = re.findall(r"`([\w{,}]+)[`(]|(\w+)\(", text)
    names = {span or signature for span, signature in found}
    return {
        re.sub(r"\{.*\}", rank, name) for name in names for rank in re.findall(r"\d", name) or [""]
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in sections(target), anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_named_files_exist(page):
    for path in re.findall(r"`([\w/]+/(?:\w+\.\w+)?)`", page.read_text()):
        assert any((ROOT / top / path).exists() for top in ("", "torch_pool", "csrc", "tests")), (
            path
        )


@pytest.mark.parametrize(
    ("module", "anchors"),
    [
        (torch_pool, ["the-rest-of-torch_pool"]),
        (torch_pool.functional, ["drop-in-functions", "general-functions"]),
        (torch_pool.nn, ["drop-in-functions", "general-functions"]),
        (torch_pool.grad, ["gradients-as-functions"]),
        (torch_pool.reference, ["the-numpy-reference"]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_name_is_in_its_section_of_the_reference(module, anchors):
    text = "".join(sections(REFERENCE)[anchor] for anchor in anchors)
    names = {name for name in module.__all__ if not inspect.ismodule(getattr(module, name))}
    assert names - names_in(text) == set()


def test_each_filter_is_on_the_page_about_images():
    assert set(torch_pool.ndimage.__all__) <= names_in((ROOT / "docs" / "images.md").read_text())


def test_a_longer_name_does_not_stand_for_a_shorter():
    assert names_in("`adaptive_pool{1,2}d` and `pool_grad(x)`, no pool") == {
        "adaptive_pool1d",
        "adaptive_pool2d",
        "pool_grad",
    }


def test_the_reference_has_exactly_our_environment_variables():
    patterns = ["setup.py", "torch_pool/**/*.py", "csrc/*.py", "csrc/**/*.cpp"]
    sources = [path for pattern in patterns for path in ROOT.glob(pattern)]
    read = {
        name for path in sources for name in re.findall(r'"(TORCH_POOL_\w+)"', path.read_text())
    }
    assert read == {name for name in names_in(REFERENCE.read_text()) if "TORCH_POOL_" in name}


def test_make_help_lists_every_target_that_the_manual_uses():
    listing = subprocess.check_output(["make", "-s", "help"], cwd=ROOT, text=True)
    listed = set(re.findall(r"^  ([a-z-]+) ", listing, re.MULTILINE))
    text = "\n".join(page.read_text() for page in PAGES)
    assert set(re.findall(r"(?:^|`)make ([a-z-]+)", text, re.MULTILINE)) == listed
