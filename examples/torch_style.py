"""Train on a PyTorch-style data set, read by two processes. Any `torch` Dataset works alike."""

import keras
from sklearn.datasets import load_digits

from tffeed import DataFeeder

keras.utils.set_random_seed(0)


class Digits:
    def __init__(self):
        self.images, self.labels = (load_digits()[key] for key in ("images", "target"))

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        image = self.images[row]
        return (image - image.mean()) / image.std(), self.labels[row]


def noisy(image, training, rng):
    return image + rng.normal(0, 0.2, image.shape) if training else image


train, test = DataFeeder(Digits(), n_classes=10, read=noisy, workers=2).split(0.8, 0.2)
model = keras.Sequential(
    [
        train.keras_inputs(),
        keras.layers.Flatten(),
        keras.layers.Dense(64, "relu"),
        keras.layers.Dense(10, "softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.005), "categorical_crossentropy", metrics=["accuracy"])
model.fit(train.dataset("train"), epochs=8, shuffle=False, verbose=0)
_, accuracy = model.evaluate(test.dataset("eval"), verbose=0)
print(f"Digits recognised: {accuracy:.1%}")
