"""Train for several epochs on the result of an SQL query."""

import sqlite3
import tempfile
from contextlib import closing

import keras
import pandas as pd
from data_files import PENGUINS

from tffeed import StreamingDataFeeder

keras.utils.set_random_seed(0)
folder = tempfile.TemporaryDirectory()
database = f"{folder.name}/penguins.db"
with closing(sqlite3.connect(database)) as connection:
    pd.read_csv(PENGUINS).to_sql("penguins", connection)

QUERY = """
    select ("Culmen Length (mm)" - 44) / 5, ("Culmen Depth (mm)" - 17) / 2, substr(Species, 1, 6)
    from penguins where "Culmen Length (mm)" is not null
"""


def rows():
    # SQLite ties a connection to its thread, so it is opened where it is read.
    with closing(sqlite3.connect(database)) as connection:
        for *measures, species in connection.execute(QUERY):
            yield measures, species


feeder = StreamingDataFeeder(rows, classes=["Adelie", "Chinst", "Gentoo"], shuffle=True)
model = keras.Sequential([feeder.keras_inputs(), keras.layers.Dense(3, "softmax")])
model.compile(keras.optimizers.Adam(0.1), "categorical_crossentropy", metrics=["accuracy"])
model.fit(feeder.dataset("train"), epochs=8, shuffle=False, verbose=0)
_, accuracy = model.evaluate(feeder.dataset("eval"), verbose=0)
print(f"Accuracy: {accuracy:.1%}")
