"""Finding image files, and reading them as Pillow shows them."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from tffeed import DataError
from tffeed.images import Read, ReadMask, list_folder

PHOTO = Image.fromarray(load_sample_image("china.jpg"))
SMALL = PHOTO.resize((90, 61))


def saved(image, format="PNG", orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def as_pillow_shows(data, mode="RGB"):
    return np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert(mode))


def distance(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(float) - other)


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def listed(root):
    frame = list_folder(root)
    return [(os.path.relpath(path, root), label) for path, label in frame.to_numpy()]


def test_a_folder_lists_its_images_and_nothing_else(tmp_path):
    wanted = ["a/B.JPG", "a/c.jpeg", "a/deep/er/d.Png", "a b/e.webp", "кот/猫.tiff", "猫/f.GIF"]
    clutter = ["a/Thumbs.db", "a/._c.jpeg", "a/.ipynb_checkpoints/c.jpeg", ".git/g.png", "a.txt"]
    touch(tmp_path, *reversed(wanted), *clutter, "z.jpg/notes.md")
    assert listed(tmp_path) == [(name, name.split("/")[0]) for name in wanted]


def test_links_are_followed_but_list_no_folder_twice(tmp_path):
    root = tmp_path / "photos"
    touch(tmp_path, "photos/b/1.png", "photos/c/2.png", "outside/3.png", "unrelated/4.png")
    links = {"a": "c", "b/loop": "..", "b/above": "../..", "b/self": "self", "d": "../outside"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert listed(root) == [("b/1.png", "b"), ("c/2.png", "c"), ("d/3.png", "d")]


def test_a_flat_folder_has_no_label_and_an_empty_one_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="no images in"):
        list_folder(tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        list_folder(tmp_path / "nowhere")
    touch(tmp_path, "1.bmp")
    assert list_folder(tmp_path).to_dict("list") == {"path": [str(tmp_path / "1.bmp")]}


KINDS = {
    "JPEG": ["RGB", "L", "CMYK"],
    "PNG": ["RGB", "L", "P", "RGBA", "LA", "1"],
    "WEBP": ["RGB", "RGBA"],
    "BMP": ["RGB", "P", "1"],
    "GIF": ["P", "L"],
    "TIFF": ["RGB", "L", "P", "RGBA", "CMYK"],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", KINDS)
def test_pixels_are_pillows(format):
    for mode in KINDS[format]:
        image = SMALL.convert(mode)
        if mode.endswith("A"):
            image.putalpha(SMALL.convert("L"))
        data = saved(image, format)
        for channels, target in {1: "L", 3: "RGB", 4: "RGBA"}.items():
            pixels = Read(channels=channels)(data)
            assert pixels.dtype == np.uint8 and pixels.flags.writeable
            off = distance(pixels, as_pillow_shows(data, target))
            # A JPEG stores its own grey, which Pillow would work out again from the colours.
            assert off.mean() < 0.2 if format == "JPEG" else off.max() == 0, (mode, channels)


@pytest.mark.filterwarnings("error")
def test_a_palette_with_transparency():
    palette = SMALL.convert("P")
    data = saved(palette, transparency=bytes(range(256)))
    assert (Read()(data) == palette.convert("RGB")).all()
    assert (Read(channels=4)(data)[..., 3] == palette).all()


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_and_not_clipped(format):
    grey = np.asarray(SMALL.convert("L"))
    assert (Read()(saved(grey.astype(np.uint16) * 257, format)) == grey[..., None]).all()


def test_numbers_without_a_range_are_refused_as_pixels_but_kept_as_masks():
    depths = np.linspace(-5, 900, 12, dtype=np.float32).reshape(3, 4)
    with pytest.raises(DataError, match="no fixed range"):
        Read()(saved(depths, "TIFF"))
    assert (ReadMask()(saved(depths, "TIFF")) == depths).all()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_all_orientations_come_upright(format):
    for orientation in range(1, 9):
        data = saved(SMALL, format, orientation)
        upright = as_pillow_shows(data)
        assert upright.shape[0] == (90 if orientation > 4 else 61)
        assert distance(Read()(data), upright).max() <= 1
        assert (Read()(Image.open(io.BytesIO(data))) == upright).all()
        smaller = Image.fromarray(upright).resize((20, 26), Image.Resampling.BOX)
        assert distance(Read((26, 20))(data), np.asarray(smaller)).mean() < 7


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
def test_resizing_is_close_to_pillows(resize):
    pillow = {"stretch": Image.Image.resize, "crop": ImageOps.fit, "pad": ImageOps.pad}[resize]
    smooth = SMALL.resize((640, 427), Image.Resampling.BICUBIC)
    for size in [(32, 32), (100, 60), (224, 224), (500, 900)]:
        for format in ["JPEG", "BMP"]:
            pixels = Read(size, resize=resize)(saved(smooth, format))
            assert distance(pixels, np.asarray(pillow(smooth, size[::-1]))).mean() < 5


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_large_reduction_does_not_alias(format):
    for period in (2, 3, 5):
        stripes = np.tile(np.arange(1501) % period == 0, (1003, 1)).astype(np.uint8) * 255
        for image, size in [(stripes, (60, 70)), (stripes.T, (70, 900))]:
            grey = Read(size, channels=1)(saved(image, format))
            assert np.abs(grey[1:-1, 1:-1] - stripes.mean()).max() < 16


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
def test_masks_lie_on_their_images(resize):
    """Both hold their own coordinates, so any drift between them shows as a difference."""
    rng = np.random.default_rng(0)
    for orientation in range(1, 9):
        height, width = map(int, rng.integers(8, 60, 2) * 8 + 1)
        size = tuple(map(int, rng.integers(12, 40, 2)))
        for axis, side in enumerate((height, width)):
            ramp = (np.indices((height, width))[axis] * 250 / side).astype(np.uint8)
            mask = ReadMask(size, resize).with_ignore_label(255)(saved(ramp, "PNG", orientation))
            for format in ["JPEG", "PNG"]:
                image = Read(size, 1, resize)(saved(ramp, format, orientation, quality=100))[..., 0]
                assert (image[mask == 255] == 0).all()
                assert distance(image, mask)[mask != 255].max() <= 1 + 125 / side + 1


def test_masks_keep_their_ids():
    ids = np.random.default_rng(0).choice(np.array([0, 3, 200], np.uint8), (40, 30))
    palette = Image.fromarray(ids)
    palette.putpalette(bytes(range(256))[::-1] * 3)
    wide, flags = ids.astype(np.uint16) * 300, ids > 0
    for image, values in [(ids, ids), (palette, ids), (np.dstack([ids] * 3), ids), (wide, wide)]:
        assert ReadMask()(saved(image)).dtype == values.dtype
        assert (ReadMask()(saved(image)) == values).all()
        assert set(ReadMask((17, 55))(saved(image)).flat) == set(values.flat)
    assert (ReadMask()(saved(flags)) == flags.astype(np.uint8)).all()
    with pytest.raises(DataError, match="holds colours, not ids"):
        ReadMask()(saved(SMALL))


@pytest.mark.parametrize("format", KINDS)
def test_a_truncated_file_is_an_error_that_names_it(format, tmp_path):
    data, path = saved(SMALL, format), tmp_path / "cut.img"
    for length in (0, 20, len(data) // 2, len(data) * 9 // 10):
        path.write_bytes(data[:length])
        for read in (Read(), Read((8, 8)), ReadMask()):
            with pytest.raises(DataError, match="cut.img.* (is truncated or corrupt|is no image)"):
                read(path)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_hole_in_a_file_is_an_error(format):
    data = saved(PHOTO, format)
    with pytest.raises(DataError, match="corrupt"):
        Read((50, 50))(data[:9000] + bytes(3000) + data[12000:])


def test_a_jpeg_with_harmless_padding_is_read():
    data = saved(SMALL, "JPEG")
    tables = data.index(b"\xff\xdb")
    padded = [data + b"more", data[:-2] + bytes(40) + data[-2:]]
    for own in [*padded, data[:tables] + bytes(3) + data[tables:]]:
        assert distance(Read()(own), Read()(data)).max() <= 1


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 40_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = saved(SMALL)
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    data = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    with pytest.raises(DataError, match="too many pixels.*80,000,000"):
        Read((8, 8))(data)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Read(224), r"size must be \(height, width\)"),
        (lambda: Read((224, 224, 3)), r"size must be \(height, width\)"),
        (lambda: Read((0, 4)), "at least 1"),
        (lambda: Read((10**5, 10**5)), "at most 80,000,000 pixels"),
        (lambda: Read(channels=2), "1, 3 or 4"),
        (lambda: Read((4, 4), resize="fit"), "'stretch', 'crop', 'pad'"),
        (lambda: ReadMask(resize="crop"), "needs a size"),
        (lambda: Read()(3), "a path or bytes, not int"),
        (lambda: Read((500, 500), resize="crop")(saved(SMALL.resize((900, 1)))), "too narrow"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
