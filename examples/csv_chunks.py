"""Train for several epochs on a CSV file that is never in memory as a whole."""

import keras
import numpy as np
import pandas as pd
from data_files import FLIGHTS

from tffeed import StreamingDataFeeder

keras.utils.set_random_seed(0)
feeder = StreamingDataFeeder(
    lambda: pd.read_csv(FLIGHTS, chunksize=20_000),  # A function, so that each epoch reads anew.
    target="arr_delay",
    ignore_label=np.nan,
    columns=["dep_delay", "hour", "month"],
    fill=0,
    batch_size=512,
    shuffle=True,
    shuffle_buffer=100_000,
)
model = keras.Sequential([feeder.keras_inputs(), keras.layers.Dense(1)])
model.compile(keras.optimizers.Adam(0.01), "mae", weighted_metrics=["mae"])
history = model.fit(feeder.dataset("train"), epochs=3, shuffle=False, verbose=0).history
error = history["mae"][-1]
print(f"Mean error in epoch {feeder.epoch}: {error:.1f} minutes")
