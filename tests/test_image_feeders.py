"""Feeders over image files."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tffeed
from tffeed import DataError, DataFeeder, StreamingDataFeeder
from tffeed.images import Augment, Read, ReadMask, from_folder, list_folder

CLASSES = ["cat", "hund", "猫"]
SIZE = (12, 16)
MOVES = Augment("both", rotate=30, zoom=0.2, shift=0.2)


@pytest.fixture
def folder(tmp_path):
    """Twelve images of many sizes and formats. Each is flat, at 20 times its row."""
    for row in range(12):
        path = (
            tmp_path / "photos" / CLASSES[row // 4] / f"{row:02}.{['JPG', 'png', 'bmp'][row % 3]}"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB" if row % 2 else "L", (20 + 9 * row, 40), f"rgb{(20 * row,) * 3}").save(path)
    return tmp_path / "photos"


@pytest.fixture
def pairs(tmp_path):
    """Paths of images and of masks, in which the id is the image's value over 100."""
    ids = np.kron(np.arange(6, dtype=np.uint8).reshape(2, 3) % 3, np.ones((30, 40), np.uint8))
    for row in range(6):
        own = np.rot90(ids, row)
        Image.fromarray(own * 100 + 20).save(tmp_path / f"image{row}.png")
        Image.fromarray(own).save(tmp_path / f"mask{row}.png")
    return [[str(tmp_path / f"{kind}{row}.png") for row in range(6)] for kind in ("image", "mask")]


def readers(size=SIZE, resize="stretch"):
    return {"x": Read(size, 1, resize), "y": ReadMask(size, resize)}


def rows_of(x):
    return np.rint(x.mean(axis=(1, 2, 3)) / 20).astype(int).tolist()


def test_a_folder_is_fed_with_its_subfolders_as_classes(folder):
    photos = from_folder(folder, SIZE, batch_size=5, augment=MOVES)
    assert photos.classes == CLASSES and photos.input_shape == (None, *SIZE, 3)
    for x, y in photos.dataset("train").as_numpy_iterator():
        assert x.dtype == np.uint8 and (y.argmax(axis=1) == np.array(rows_of(x)) // 4).all()
    train, val = photos.split(0.75, 0.25, stratify=True)
    assert val.to_numpy().y.sum(axis=0).tolist() == [1, 1, 1]
    assert rows_of(train.shard(1, 3).to_numpy().x) == train.shard(1, 3).index.tolist()
    assert rows_of(train.with_data(list_folder(folder).path[:2]).to_numpy().x) == [0, 1]
    assert "uint8" in repr(photos) and "hund" in repr(photos.stats())
    assert len(photos.plot_samples(4, mode="train").axes) == 4


def test_other_shapes_of_folder(folder):
    assert from_folder(folder / "cat", SIZE).to_numpy().y is None
    assert from_folder(folder, SIZE, classes=CLASSES[::-1]).to_numpy().y[0].tolist() == [0, 0, 1]
    assert from_folder(folder, None, read=Read(SIZE, 1)).input_shape == (None, *SIZE, 1)
    assert DataFeeder(
        list_folder(folder), target="label", classes=CLASSES, read=Read(SIZE)
    ).input_shape == (None, *SIZE, 3)
    with pytest.raises(ValueError, match="Give Read the same size"):
        from_folder(folder, SIZE, read=Read(channels=1))
    with pytest.raises(DataError, match="one class, 'photos'"):
        from_folder(folder.parent, SIZE)
    Image.new("L", (4, 4)).save(folder / "logo.png")
    with pytest.raises(DataError, match="logo.png' lies beside the subfolders"):
        from_folder(folder, SIZE)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_no_unicode(folder):
    (folder / "cat" / "01.png").rename(folder / "cat" / os.fsdecode(b"01 caf\xe9.png"))
    assert rows_of(from_folder(folder, SIZE).to_numpy().x) == list(range(12))


def test_a_cache_holds_the_decoded_bytes_and_still_augments(pairs, tmp_path):
    feeder = DataFeeder(*pairs, n_classes=3, read=readers(), augment=MOVES)
    cached, expected = feeder.cache(tmp_path / "cache"), next(feeder.batches("train"))
    for path in [*pairs[0], *pairs[1]]:
        os.remove(path)
    for own in [cached, tffeed.load(tmp_path / "cache", augment=MOVES)]:
        batch = next(own.batches("train"))
        assert batch.x.dtype == np.uint8
        assert (batch.x == expected.x).all() and (batch.y == expected.y).all()


def test_a_bad_file_is_named_or_skipped(folder):
    bad = folder / "hund" / "06.JPG"
    bad.write_bytes(bad.read_bytes()[:-20])
    with pytest.raises(DataError, match="06.JPG' is truncated or corrupt"):
        from_folder(folder, SIZE).to_numpy()
    photos = from_folder(folder, SIZE, on_error="skip", augment=MOVES, shuffle=False)
    with pytest.warns(UserWarning, match="06.JPG"):
        [batch] = photos.batches("train")
    assert batch.weight.sum() == 11 and list(photos.errors) == [6]
    assert rows_of(photos.cache().to_numpy().x) == [row for row in range(12) if row != 6]


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
def test_masks_and_weights_stay_on_their_images(pairs, resize):
    options = {"n_classes": 3, "one_hot": False, "ignore_label": -1, "augment": MOVES}
    x, y, weight, *_ = next(
        DataFeeder(*pairs, read=readers((40, 40), resize), **options).batches("train")
    )
    x = x[..., 0].astype(int)
    pure = np.isin(x, [0, 20, 120, 220])
    assert pure.mean() > 0.75 and (resize == "pad") == (weight == 0).any()
    assert (np.where(weight, y * 100 + 20, 0) == x)[pure].mean() > 0.998  # A blend may look pure.


def test_every_kind_of_feeder_reads_alike(pairs):
    options = {"n_classes": 3, "ignore_label": 255, "shuffle": False, "augment": MOVES}
    options |= {"read": readers(resize="pad"), "batch_size": 4}
    frame = dd.from_pandas(pd.DataFrame({"image": pairs[0], "mask": pairs[1]}), npartitions=2)
    first = DataFeeder(*pairs, **options)
    expected = list(first.batches("train"))
    for feeder in [
        first.with_data(*pairs),
        first.with_options(workers=1),
        DataFeeder([Path(path).read_bytes() for path in pairs[0]], pairs[1], **options),
        StreamingDataFeeder(lambda: zip(*pairs, strict=True), **options),
        tffeed.make_feeder(frame, target="mask", **options),
    ]:
        for one, other in zip(expected, feeder.batches("train"), strict=True):
            assert all(map(np.array_equal, one[:3], other[:3]))


def test_masks_that_would_not_fit_are_refused(pairs):
    with pytest.raises(ValueError, match="ignore_label=255"):
        DataFeeder(*pairs, read=readers(resize="pad"))
    with pytest.raises(ValueError, match="same size and resize"):
        DataFeeder(*pairs, read={"x": Read(SIZE, resize="crop"), "y": ReadMask(SIZE)}).to_numpy()
    Image.open(pairs[1][2]).resize((40, 20)).save(pairs[1][2])
    assert DataFeeder(*pairs, read=readers()).to_numpy().y.shape == (6, *SIZE)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(pairs[0][4]).save(pairs[0][4], exif=exif)
    with pytest.raises(DataError, match=r"mask4.png.*\(60, 120\).*\(120, 60\) once upright"):
        DataFeeder(*pairs, read=readers()).to_numpy()


def test_it_needs_no_tensorflow_and_changes_no_setting(folder):
    program = f"""
        import os, sys
        import tffeed
        from PIL import Image, ImageFile
        before = dict(os.environ), Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        assert "cv2" not in sys.modules
        images = tffeed.images
        import cv2
        cv2.setNumThreads(3)
        photos = images.from_folder({str(folder)!r}, (8, 8), augment=[images.Augment(rotate=9)])
        assert len(list(photos.cache().batches("train"))) == 1
        assert "tensorflow" not in sys.modules and cv2.getNumThreads() == 3
        assert before == (dict(os.environ), Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True)


def test_a_listing_is_read_by_its_path_column(folder):
    photos, files = from_folder(folder, SIZE), list_folder(folder)
    with pytest.raises(DataError, match="Give that column alone"):
        next(photos.with_data(files).batches("predict"))
    assert next(photos.with_data(files.path).batches("predict")).x.shape == (12, *SIZE, 3)
