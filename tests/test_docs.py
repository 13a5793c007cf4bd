import re
import runpy
from pathlib import Path

import pytest

import jaxchoice as jc

ROOT = Path(__file__).resolve().parents[1]
PAGES = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {
    page.name: blocks for page, text in PAGES.items() if (blocks := re.findall(r"```python\n(.*?)```", text, re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(compile("\n".join(EXAMPLES[page]), page, "exec"), namespace)
    assert "jc" in namespace, "an example must show its imports"


def test_the_reference_is_current_and_complete():
    reference = runpy.run_path(ROOT / "docs/build_reference.py")["build"]()
    assert reference == PAGES[ROOT / "docs/reference.md"], "run `make docs`"
    assert [name for name in dir(jc) if not re.search(rf"# `(jc\.)?{name}\b", reference)] == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]*))?\)", text):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), f"{page.name} links to {name}"
            titles = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert anchor in ["", *anchors], f"{page.name} links to {name}#{anchor}"


def test_the_map_of_the_papers_names_real_tests():
    named = re.findall(r"`(test_\w+\.py)::(\w+)`", PAGES[ROOT / "docs/papers.md"])
    assert named
    for file, test in named:
        assert f"def {test}(" in (ROOT / "tests" / file).read_text(encoding="utf-8")
