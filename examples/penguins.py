"""The raw penguin table, with its text, gaps and awkward column names, straight into Keras."""

import keras
import pandas as pd
from data_files import PENGUINS

from tffeed import DataFeeder

keras.utils.set_random_seed(0)
table = pd.read_csv(PENGUINS)
numbers = ["Culmen Length (mm)", "Culmen Depth (mm)", "Body Mass (g)", "Delta 15 N (o/oo)"]
columns = [*numbers, "Island", "Sex"]
feeder = DataFeeder(table, target="Species", n_classes=3, columns=columns, prepare="auto")
train, test = feeder.split(0.75, 0.25, stratify=True)  # Medians and scales come from `train`.

inputs = train.keras_inputs()
embedded = keras.layers.Embedding(train.vocabulary_size, 2)(inputs["categories"])
joined = keras.layers.concatenate([inputs["numbers"], keras.layers.Flatten()(embedded)])
model = keras.Model(inputs, keras.layers.Dense(3, "softmax")(joined))
model.compile(keras.optimizers.Adam(0.03), "categorical_crossentropy", metrics=["accuracy"])
model.fit(train.dataset("train"), epochs=15, shuffle=False, verbose=0)

_, accuracy = model.evaluate(test.dataset("eval"), verbose=0)
unlabelled = train.with_data(table.drop(columns="Species").tail(1))
[species] = train.decode(model.predict(unlabelled.dataset("predict"), verbose=0))
print(f"Test accuracy: {accuracy:.1%}. The last bird is a {species}.")
