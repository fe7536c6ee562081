"""Predict arrival delays from a CSV file with text, dates and gaps, and serve the model."""

import tempfile

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from data_files import FLIGHTS

from tffeed import DataFeeder
from tffeed.prepare import Number

keras.utils.set_random_seed(0)
flights = pd.read_csv(FLIGHTS).query("arr_delay.notna()")
columns = ["dep_delay", "distance", "carrier", "tailnum", "dest", "time_hour"]
rules = {"arr_delay": Number()}  # Scale the label too. The other columns get "auto".
feeder = DataFeeder(flights, target="arr_delay", columns=columns, prepare=rules, batch_size=1024)

errors = []
for train, val in feeder.kfold(5, groups="day"):  # Each fold learns from its own training rows.
    inputs = train.keras_inputs()
    embedded = keras.layers.Embedding(train.vocabulary_size, 4)(inputs["categories"])
    joined = keras.layers.concatenate([inputs["numbers"], keras.layers.Flatten()(embedded)])
    model = keras.Model(inputs, keras.layers.Dense(1)(joined))
    model.compile(keras.optimizers.Adam(0.01), "mae")
    model.fit(train.dataset("train"), shuffle=False, verbose=0)
    minutes = val.decode(model.predict(val.dataset("predict"), verbose=0))
    errors.append(abs(minutes[:, 0] - flights["arr_delay"].to_numpy()[val.to_numpy().index]).mean())

with tempfile.TemporaryDirectory() as folder:
    train.export(model, folder)
    serve = tf.saved_model.load(folder).signatures["serving_default"]
    answer = serve(
        dep_delay=np.array([60.0]),
        distance=np.array([np.nan]),
        carrier=tf.constant(["UA"]),
        tailnum=tf.constant([""]),
        dest=tf.constant(["never seen"]),
        time_hour=np.array([pd.Timestamp("2013-12-24T17:00Z").value]),
    )
error, delay = np.mean(errors), answer["labels"].numpy().item()
print(f"Mean error on held-out days: {error:.1f} minutes. This flight: {delay:.0f} minutes late.")
