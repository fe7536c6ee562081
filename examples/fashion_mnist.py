"""Train on Zalando's Fashion-MNIST: apt-get install dataset-fashion-mnist, or pass its folder."""

import gzip
import sys
from pathlib import Path

import keras
import numpy as np

from tffeed import DataFeeder

keras.utils.set_random_seed(0)
folder = Path(sys.argv[1] if sys.argv[1:] else "/usr/share/datasets/fashion-mnist")


def read(part):
    images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    x = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return x, np.frombuffer(labels, np.uint8, offset=8)


rescale = keras.layers.Rescaling(1 / 255)
train = DataFeeder(*read("train"), n_classes=10, batch_size=128, input_map=rescale)
test = train.with_data(*read("t10k"))

layers = [
    keras.layers.Flatten(),
    keras.layers.Dense(256, "relu"),
    keras.layers.Dense(10, "softmax"),
]
model = keras.Sequential([train.keras_inputs(), *layers])
model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
model.fit(train.dataset("train"), epochs=6, shuffle=False, verbose=2)
_, accuracy = model.evaluate(test.dataset("eval"), verbose=0)
print(f"Test accuracy: {accuracy:.1%}")
