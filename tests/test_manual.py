"""The demo, the notebooks and the manual's examples all run."""

import json
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from benchmarks import gpu
from tests.pages import pages

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


def test_the_demo_runs_on_each_backend(capsys):
    runpy.run_path(ROOT / "examples" / "demo.py")
    printed = capsys.readouterr().out
    assert all(f"{place}: " in printed for place in ("auto", "numpy", "torch"))


def run(blocks):
    names = {}
    for block in blocks:
        exec(block, names)
    plt.close("all")
    assert "klados" in names


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
@pytest.mark.filterwarnings("default")  # Some libraries that they use have warnings of their own.
def test_a_notebook_runs(path, monkeypatch):
    monkeypatch.setenv("SMALL", "1")
    cells = json.loads(path.read_text())["cells"]
    run("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: path.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


def test_the_generated_tables_are_current():
    for path, text in pages():
        assert path.read_text() == text, "Run python -m tests.pages."


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\(([^)#]+)(#([^)]+))?\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [title.lower().replace(" ", "-") for title in titles]


def test_the_gpu_benchmark_runs_at_a_tiny_size(tmp_path):
    assert gpu.main(["--tiny", "--report", str(tmp_path / "report.md")]) == 0
    report = (tmp_path / "report.md").read_text()
    assert all(word in report for word in ("plain_lloyd", "klados torch", "PCA.fit", "sooner"))
    assert "failed" not in report
