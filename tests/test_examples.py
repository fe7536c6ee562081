"""The examples, the notebooks and every code block of the manual."""

import re
import runpy
import shutil
import subprocess
import sys
import types

import nbclient
import nbformat
import pytest
import tensorflow as tf
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("flags", [[], ["--cluster"]])
def test_larger_than_memory(flags):
    command = [sys.executable, ROOT / "examples" / "larger_than_memory.py", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stderr[-3000:]
    assert float(result.stdout.split()[-1]) > 0.95


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda p: p.stem)
def test_notebook(path):
    def pictures(notebook):
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        return sum("image/png" in output.get("data", {}) for output in outputs)

    notebook = nbformat.read(path, 4)
    saved = pictures(notebook)
    nbclient.execute(notebook, cwd=path.parent)
    assert pictures(notebook) == saved > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual(page, tmp_path, monkeypatch):
    """A page's blocks run in order, as one program. Its links must lead somewhere."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "manual", module := types.ModuleType("manual"))
    text, names = page.read_text(), vars(module)
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if "tf.estimator" not in block or hasattr(tf, "estimator"):
            exec(compile(block, page.name, "exec"), names)
