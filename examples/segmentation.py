"""Train a segmenter from the paths of images and of their masks."""

import keras
from picture_files import make_pictures

from tffeed import DataFeeder, images

keras.utils.set_random_seed(0)
folder = make_pictures(300)
photos = sorted(folder.glob("photos/*/*.jpg"))
masks = [folder / "masks" / photo.parent.name / f"{photo.stem}.png" for photo in photos]

size = (32, 32)
feeder = DataFeeder(
    photos,
    masks,
    n_classes=2,
    batch_size=16,
    read={"x": images.Read(size, resize="pad"), "y": images.ReadMask(size, resize="pad")},
    ignore_label=255,  # The unsure edges and the padding get weight 0.
    augment=images.Augment(flip=True, rotate=20, zoom=0.2),
)
train, val = feeder.cache().split(0.8, 0.2)
print(train)

layers = [
    keras.layers.Rescaling(1 / 255),
    keras.layers.Conv2D(8, 3, padding="same", activation="relu"),
    keras.layers.Conv2D(2, 3, padding="same", activation="softmax"),
]
model = keras.Sequential([train.keras_inputs(), *layers])
model.compile(keras.optimizers.Adam(0.02), "categorical_crossentropy")
model.fit(train.dataset("train"), epochs=5, shuffle=False, verbose=0)

truth = val.to_numpy()
counted = truth.weight > 0
painted = truth.y[counted, 1] == 1
found = val.decode(model.predict(val.dataset("predict"), verbose=0))[counted] == 1
overlap = (painted & found).sum() / (painted | found).sum()
print(f"Intersection over union: {overlap:.1%}")
