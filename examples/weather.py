"""Forecast each airport's temperature 3 and 6 readings ahead, from its last 24 hourly ones."""

import keras
import numpy as np
import pandas as pd
from data_files import WEATHER

from tffeed import DataFeeder

keras.utils.set_random_seed(0)
weather = pd.read_csv(WEATHER).dropna(subset=["temp", "dewp"])
feeder = DataFeeder(weather, target="temp", columns=["temp", "dewp"], batch_size=128)
train, test = feeder.windows(24, horizon=[3, 6], groups="origin").split(0.8, 0.2, ordered=True)

stats = train.stats()
model = keras.Sequential(
    [
        train.keras_inputs(),
        keras.layers.Normalization(mean=stats.x.mean, variance=stats.x.variance),
        keras.layers.Flatten(),
        keras.layers.Dense(2, kernel_initializer="zeros"),
        keras.layers.Rescaling(stats.y.variance[0].item() ** 0.5, stats.y.mean[0].item()),
    ]
)
model.compile(keras.optimizers.Adam(0.003), "mae")
model.fit(train.dataset("train"), epochs=12, shuffle=False, verbose=0)

held_out = test.to_numpy()
errors = abs(model.predict(test.dataset("predict"), verbose=0) - held_out.y).mean(axis=1)
unchanged = abs(held_out.x[:, -1:, 0] - held_out.y).mean(axis=1)
airports = weather["origin"].to_numpy()[held_out.index]
report = pd.DataFrame({"model": errors, "no change": unchanged}).groupby(airports).mean()
print("Mean error in °F", np.round(report, 2), sep="\n")
