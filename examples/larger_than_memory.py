"""Train on Parquet files that hold more than the process is allowed to allocate. Linux only.

python examples/larger_than_memory.py [--cluster]
"""

import os
import resource
import sys
import tempfile
from contextlib import ExitStack

# Arrow's own allocator reserves a gigabyte of addresses, which would count against the cap.
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil

from tffeed import DaskDataFeeder

CAP, PARTITIONS, ROWS, COLUMNS = 7 << 28, 200, 25_000, 63


def partition(number):
    rng = np.random.default_rng(number)
    frame = pd.DataFrame(rng.standard_normal((ROWS, COLUMNS))).add_prefix("x")
    return frame.assign(label=(frame["x0"] > frame["x1"]).astype(int))


def main(on_cluster):
    import keras  # Here, so that the cluster's workers, which import this file, go without it.

    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        if on_cluster:
            from distributed import Client, LocalCluster

            cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
            stack.enter_context(Client(stack.enter_context(cluster)))
        made = dd.from_map(partition, range(PARTITIONS))
        made.to_parquet(folder, compression=None, use_dictionary=False)

        frame = dd.read_parquet(folder)
        options = {"batch_size": 2048, "shuffle_buffer": "64MiB"}
        feeder = DaskDataFeeder(frame, target="label", n_classes=2, **options)
        model = keras.Sequential([feeder.keras_inputs(), keras.layers.Dense(2, "softmax")])
        model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
        model.fit(feeder.dataset("train"), shuffle=False, verbose=0)
        unseen = feeder.with_data(partition(PARTITIONS))
        _, accuracy = model.evaluate(unseen.dataset("eval"), verbose=0)
    size, used = feeder.n_samples * (COLUMNS + 1) * 8, psutil.Process().memory_info().rss
    print(
        f"{size / 2**30:.1f} GiB of data under a cap of {CAP / 2**30} GiB; {used >> 20} MiB in use."
    )
    print(f"Accuracy: {accuracy:.3f}")


if __name__ == "__main__":
    main("--cluster" in sys.argv)
