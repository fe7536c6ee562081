"""The manual's recipe for the tf.data service.

TensorFlow's servers listen on every interface, so it runs in a network of its own with only
127.0.0.1, and is skipped where no such network can be made.
"""

import re
import shutil
import subprocess

import pytest
from support import ROOT, python_command

ALONE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def test_two_workers_serve_each_row_once_an_epoch(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("no private network")
    page = (ROOT / "docs" / "long-runs.md").read_text()
    first, *others = re.findall(r"^```py\w*\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    [recipe] = [block for block in others if "DispatchServer" in block]
    program = first.partition("backups =")[0] + recipe + "print(len(model.history.epoch))"
    result = subprocess.run(
        [*ALONE, *python_command(program)], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout.split()[-1:] == ["2"], result.stderr[-3000:]
