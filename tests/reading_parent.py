"""One process of test_workers.py: it says when its workers are busy, then exits or goes on."""

import signal
import sys
import time

import numpy as np

import tffeed

signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit "ignore".


def read(row):
    time.sleep(600 if row == 250 else 0)
    return np.ones(50_000, np.float32)


batches = tffeed.DataFeeder(range(10**6), read=read, workers=2, batch_size=8).batches("eval")
for _ in range(10):
    next(batches)
time.sleep(0.2)  # A worker comes to the row that hangs.
print("running", flush=True)
sys.stdin.readline()
for _ in batches if sys.argv[1] != "exit" else ():
    pass
