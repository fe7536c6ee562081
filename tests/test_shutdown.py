"""Leaving the process in the middle of a pass. benchmarks/soak.py repeats this many times."""

import pytest
from support import leave_mid_pass, run_python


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
    ended_cleanly, errors = leave_mid_pass(source, how)
    assert ended_cleanly, errors[-3000:]


LEFT_OPEN = """
    import itertools, sys, tffeed
    sys.setswitchinterval(1e-6)  # So that the reader is often stopped while it holds its lock.
    rows = itertools.count() if sys.argv[1] == "one-shot" else itertools.count
    batches = tffeed.StreamingDataFeeder(rows, batch_size=1).batches("eval")
    next(batches)
"""


@pytest.mark.parametrize("source", ["function", "one-shot"])
def test_a_pass_that_is_closed_by_the_interpreter_waits_for_no_lock(source):
    for _ in range(8):
        assert run_python(LEFT_OPEN, source, timeout=30).stderr == ""
