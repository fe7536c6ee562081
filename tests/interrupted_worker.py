"""One process of test_shutdown.py: it says when a pass is under way, then exits or goes on."""

import itertools
import signal
import sys
import threading

import numpy as np

import tffeed

source, how = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit "ignore".


def blocked():
    yield from range(64)
    threading.Event().wait()


def dask_array():
    import dask.array as da

    return da.random.random((10**8, 64), chunks=(20_000, 64))


data = {
    "arrays": lambda: np.ones((100_000, 64)),
    "dask": dask_array,
    "stream": lambda: itertools.count,
    "blocked": lambda: blocked,
    "blocked one-shot": blocked,
}[source]()
feeder = tffeed.make_feeder(data, shuffle_buffer="32MiB")
if "batches" in how:
    iterator = feeder.batches("train", epochs=None)
else:
    iterator = iter(feeder.dataset("train", epochs=None).prefetch(4))
next(iterator)
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
pressed = []
if how == "interrupt":
    # Raised inside TensorFlow's eager iterator, a KeyboardInterrupt is now and then swallowed or
    # crashes it, on any dataset. So it is raised between two batches.
    signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
print("running", flush=True)
for _ in iterator if how != "exit" else ():
    if pressed:
        raise KeyboardInterrupt
