"""Train a classifier on a folder with a subfolder for each class."""

import keras
from picture_files import make_pictures

from tffeed import images

keras.utils.set_random_seed(0)
folder = make_pictures() / "photos"  # Or any folder of your own.

augment = images.Augment(rotate=10, zoom=0.1, shift=0.05, brightness=0.2)
photos = images.from_folder(folder, (24, 24), augment=augment)
train, val = photos.cache().split(0.9, 0.1, stratify=True)  # Each file is decoded once.
print(train)

layers = [
    keras.layers.Rescaling(1 / 255),
    keras.layers.Conv2D(16, 3, strides=2, activation="relu"),
    keras.layers.Conv2D(32, 3, strides=2, activation="relu"),
    keras.layers.Flatten(),
    keras.layers.Dense(train.n_classes, "softmax"),
]
model = keras.Sequential([train.keras_inputs(), *layers])
model.compile(keras.optimizers.Adam(0.005), "categorical_crossentropy", metrics=["accuracy"])
model.fit(train.dataset("train"), epochs=10, shuffle=False, verbose=0)
_, accuracy = model.evaluate(val.dataset("eval"), verbose=0)
print(f"Validation accuracy: {accuracy:.1%}")
