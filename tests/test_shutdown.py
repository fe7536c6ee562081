"""Leaving the process in the middle of a pass. benchmarks/soak.py repeats this many times."""

import pytest
from support import leave_mid_pass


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
