"""The raw penguin table, with its text, gaps and awkward column names, straight into Keras."""

import keras
import pandas as pd
from data_files import PENGUINS

from tffeed import DataFeeder

keras.utils.set_random_seed(0)
table = pd.read_csv(PENGUINS)
numbers = ["Culmen Length (mm)", "Culmen Depth (mm)", "Body Mass (g)", "Delta 15 N (o/oo)"]
feeder = DataFeeder(
    table,
    target="Species",
    n_classes=3,
    columns=[*numbers, "Island", "Sex"],
    by_column=True,
    fill={**table[numbers].median(), "Sex": "unknown"},
)
train, test = feeder.split(0.75, 0.25, stratify=True)

inputs, stats = feeder.keras_inputs(), train.stats().x
features = [
    keras.layers.Normalization(mean=stats[name].mean, variance=stats[name].variance)(inputs[name])
    if name in numbers
    else keras.layers.Embedding(64, 2)(keras.layers.Hashing(64)(inputs[name]))
    for name in inputs
]
model = keras.Model(inputs, keras.layers.Dense(3, "softmax")(keras.layers.concatenate(features)))
model.compile(keras.optimizers.Adam(0.03), "categorical_crossentropy", metrics=["accuracy"])
model.fit(train.dataset("train"), epochs=15, shuffle=False, verbose=0)

_, accuracy = model.evaluate(test.dataset("eval"), verbose=0)
unlabelled = feeder.with_data(table.drop(columns="Species").tail(1))
[species] = feeder.decode(model.predict(unlabelled.dataset("predict"), verbose=0))
print(f"Test accuracy: {accuracy:.1%}. The last bird is a {species}.")
