"""Train a small network on scikit-learn's handwritten digits, with a hook and augmentation."""

import time

import keras
import tensorflow as tf
from sklearn.datasets import load_digits

from tffeed import DataFeeder

keras.utils.set_random_seed(0)
digits = load_digits()


def add_noise(x, y, seed):
    return x + tf.random.stateless_normal(tf.shape(x), seed, stddev=0.1), y


feeder = DataFeeder(
    digits.images, digits.target, n_classes=10, input_map=lambda x: x / 16, augment=add_noise
)
train, test = feeder.split(0.8, 0.2, stratify=True)
print(train)

layers = [
    keras.layers.Flatten(),
    keras.layers.Dense(256, "relu"),
    keras.layers.Dense(10, "softmax"),
]
model = keras.Sequential([feeder.keras_inputs(), *layers])
model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])

epochs, start = 40, time.perf_counter()
model.fit(train.dataset("train"), epochs=epochs, shuffle=False, verbose=0)
rows_per_second = epochs * train.n_samples / (time.perf_counter() - start)
_, accuracy = model.evaluate(test.dataset("eval"), verbose=0)
print(f"Test accuracy: {accuracy:.1%}. Trained on {rows_per_second:,.0f} rows per second.")
