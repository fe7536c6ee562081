"""Leaving the process in the middle of a pass. benchmarks/soak.py repeats this many times."""

import signal
import subprocess
import sys

import pytest
from support import ROOT

SCRIPT = ROOT / "tests" / "interrupted_worker.py"


@pytest.mark.parametrize(
    ("source", "how"),
    [
        ("arrays", "exit"),
        ("arrays", "interrupt"),
        ("dask", "exit"),
        ("dask", "interrupt"),
        ("stream", "interrupt"),
        ("blocked", "exit"),
        ("blocked one-shot", "exit"),
        ("blocked", "interrupt batches"),
    ],
)
def test_the_process_ends(source, how):
    command = [sys.executable, SCRIPT, source, how]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            assert run.stdout.readline() == "running\n"
            if how != "exit":
                run.send_signal(signal.SIGINT)
            _, errors = run.communicate(timeout=60)
        finally:
            run.kill()
    assert run.returncode == (0 if how == "exit" else -signal.SIGINT), errors[-3000:]
