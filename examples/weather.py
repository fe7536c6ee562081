"""Forecast each airport's temperature for the next six hours, from the last day and the clock."""

import keras
import numpy as np
import pandas as pd
from data_files import WEATHER

from tffeed import DataFeeder
from tffeed.prepare import Number

HOURS = range(1, 7)

keras.utils.set_random_seed(0)
weather = pd.read_csv(WEATHER, parse_dates=["time_hour"]).dropna(subset="temp")
feeder = DataFeeder(
    weather,
    target="temp",
    columns=["temp", "dewp", "pressure", "time_hour"],
    prepare={"temp": Number()},  # Scales the label too. The other columns get "auto".
    batch_size=128,
)
windows = feeder.windows(24, horizon=HOURS, groups="origin", time="time_hour", future="time_hour")
train, test = windows.split(0.8, 0.2, ordered=True)

inputs = train.keras_inputs()
past, future = (keras.layers.Flatten()(inputs[side]["numbers"]) for side in ("past", "future"))
joined = keras.layers.Concatenate()([past, future])
model = keras.Model(inputs, keras.layers.Dense(len(HOURS), kernel_initializer="zeros")(joined))
model.input_spec = None  # Keras 2 fails in its own check of nested inputs.
rate = keras.optimizers.schedules.CosineDecay(0.005, 12 * len(train))
model.compile(keras.optimizers.Adam(rate), "mae")
model.fit(train.dataset("train"), epochs=12, shuffle=False, verbose=0)

predicted = train.decode(model.predict(test.dataset("predict"), verbose=0))
actual = weather["temp"].to_numpy()[test.label_index]
now = train.decode(test.to_numpy().x["past"]["numbers"][:, -1, :1])
guesses = {"model": predicted, "no change": now}
errors = {name: abs(guess - actual).mean(axis=1) for name, guess in guesses.items()}
report = pd.DataFrame(errors).groupby(weather["origin"].to_numpy()[test.index]).mean()
print("Mean error in °F", report.round(2), sep="\n")

last = weather.groupby("origin")["time_hour"].max()
coming = pd.concat([last + pd.Timedelta(hours=hour) for hour in HOURS]).reset_index()
latest = train.latest(coming)
degrees = train.decode(model.predict(latest.dataset("predict"), verbose=0))
airports = weather["origin"].iloc[latest.index]
forecast = coming.set_index("origin").loc[airports].assign(temp=np.ravel(degrees).round(1))
print("Forecast in °F", forecast.pivot(columns="time_hour", values="temp").T, sep="\n")
