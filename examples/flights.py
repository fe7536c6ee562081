"""Predict arrival delays for 336,776 flights. Cancelled ones have no label, and get weight 0."""

import keras
import numpy as np
import pandas as pd
from data_files import FLIGHTS

from tffeed import DataFeeder

keras.utils.set_random_seed(0)
feeder = DataFeeder(
    pd.read_csv(FLIGHTS),
    target="arr_delay",
    ignore_label=np.nan,
    columns=["dep_delay", "carrier", "dest"],
    by_column=True,
    fill={"dep_delay": 0},
    batch_size=512,
)
train, test = feeder.split(0.9, 0.1, groups="day")

inputs = feeder.keras_inputs()
texts = [keras.layers.Hashing(1024)(inputs[name]) for name in ("carrier", "dest")]
features = [inputs["dep_delay"], *(keras.layers.Embedding(1024, 4)(text) for text in texts)]
model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.concatenate(features)))
model.compile(keras.optimizers.Adam(0.01), "mae", weighted_metrics=["mae"])
model.fit(train.dataset("train"), epochs=2, shuffle=False, verbose=0)

_, error = model.evaluate(test.dataset("eval"), verbose=0)
print(f"Mean error on held-out days: {error:.1f} minutes")
