"""The examples, the notebooks and every code block of the manual."""

import re
import runpy
import shutil
import subprocess
import sys
import types
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest
import tensorflow as tf
from PIL import Image
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NEEDS_A_VOICE = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")


@pytest.mark.parametrize(
    ("name", "has_learnt"),
    [
        ("digits", lambda run: run["accuracy"] > 0.95),
        ("penguins", lambda run: run["accuracy"] > 0.95 and "Chinstrap" in run["species"]),
        ("flights", lambda run: run["error"] < 14),
        ("csv_chunks", lambda run: run["error"] < 14 and run["feeder"].epoch == 3),
        ("sqlite_query", lambda run: run["accuracy"] > 0.9),
        ("weather", lambda run: (run["report"]["model"] < run["report"]["no change"]).sum() == 3),
        ("torch_style", lambda run: run["accuracy"] > 0.93),
        pytest.param("spoken_words", lambda run: run["accuracy"] > 0.9, marks=NEEDS_A_VOICE),
        ("photo_folder", lambda run: run["accuracy"] > 0.85),
        ("segmentation", lambda run: run["overlap"] > 0.9),
        ("tagger", lambda run: run["accuracy"] > 0.85),
    ],
)
def test_example(name, has_learnt, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    assert has_learnt(runpy.run_path(str(ROOT / "examples" / f"{name}.py")))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("flags", [[], ["--cluster"]])
def test_larger_than_memory(flags):
    command = [sys.executable, ROOT / "examples" / "larger_than_memory.py", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stderr[-3000:]
    assert float(result.stdout.split()[-1]) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda p: p.stem)
def test_notebook(path):
    def pictures(notebook):
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        return sum("image/png" in output.get("data", {}) for output in outputs)

    notebook = nbformat.read(path, 4)
    saved = pictures(notebook)
    nbclient.execute(notebook, cwd=path.parent)
    assert pictures(notebook) == saved > 0


def name_of(page):
    return str(page.relative_to(ROOT))


def write_what_the_readme_reads():
    orders = {"price": [9.5, None], "town": ["Oslo", "Lima"], "returned": ["yes", "no"]}
    pd.concat([pd.DataFrame(orders)] * 10).to_csv("orders.csv", index=False)
    for number in range(10):
        path = Path("photos", ["cat", "dog"][number % 2], f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.effect_noise((80, 60), 50).save(path)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_manual(page, tmp_path, monkeypatch):
    """A page's blocks run in order, as one program."""
    monkeypatch.chdir(tmp_path)
    if page == ROOT / "README.md":
        write_what_the_readme_reads()
    monkeypatch.setitem(sys.modules, "manual", module := types.ModuleType("manual"))
    text, names = page.read_text(), vars(module)
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if "tf.estimator" not in block or hasattr(tf, "estimator"):
            exec(compile(block, page.name, "exec"), names)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
