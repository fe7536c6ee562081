"""Find the images in a folder, and feed them."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from tffeed.core.errors import DataError
from tffeed.feeder import DataFeeder
from tffeed.images.files import Size
from tffeed.images.readers import Read

# HEIC needs a plugin for Pillow. It is listed all the same, so that no photo goes missing unseen.
_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".avif", ".heic", ".heif", ".jp2", ".pbm", ".pgm", ".ppm"),
)


def from_folder(path: str | os.PathLike[str], size: Size | None, **options: Any) -> DataFeeder:
    """A feeder of the images that `list_folder` finds, with their labels as classes.

    Args:
        size: (height, width), for `read=Read(size)` unless `read` is given.
        options: Those of `DataFeeder`.
    """
    read = options.setdefault("read", Read(size))
    if isinstance(read, Read) and size and read.size != Read(size).size:
        raise ValueError(f"size is {size}, but read has size={read.size}. Give Read the same size.")
    files = list_folder(path)
    if "label" not in files:
        return DataFeeder(files.path, **options)
    for loose in files.path[files.label.isna()]:
        raise DataError(
            f"{loose!r} lies beside the subfolders, so it has no class. Move it, or choose the "
            "files yourself from images.list_folder(path)."
        )
    if not options.keys() & {"classes", "encoding"}:
        options["classes"] = classes = list(files.label.unique())
        if len(classes) == 1:
            raise DataError(
                f"{str(path)!r} holds only one class, {classes[0]!r}. Pass that subfolder: its "
                "own subfolders are then the classes, and without any there are no labels."
            )
    return DataFeeder(files.path, files.label, **options)


def list_folder(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The images at any depth below a folder, sorted, as a frame of `path` and `label`.

    The label is the name of the first subfolder. A folder without subfolders has no `label`.
    Hidden files and folders are left out. Links are followed, but no folder is listed twice.
    """
    root = Path(path).expanduser().absolute()
    found = sorted(_images(root))
    if not found:
        raise ValueError(f"There are no images in {str(root)!r}, at any depth.")
    columns = {"path": [file for _, file in found]}
    labels = [names[0] if names[1:] else None for names, _ in found]
    # As objects, since pandas's own strings cannot hold a name that is not valid Unicode.
    return pd.DataFrame(columns | {"label": labels} if any(labels) else columns, dtype=object)


def _images(root: Path) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each image's names below the root, and its path."""
    waiting, listed = deque([root]), set()
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in listed:
            continue
        listed.add(real)
        names = folder.relative_to(root).parts
        with os.scandir(folder) as entries:
            visible = sorted((e for e in entries if e.name[0] != "."), key=lambda e: e.name)
        for entry in visible:
            linked = entry.is_symlink()
            if not (os.path.isdir(entry) if linked else entry.is_dir()):
                if entry.name.lower().endswith(_EXTENSIONS):
                    yield (*names, entry.name), entry.path
            elif not linked:
                waiting.appendleft(Path(entry))
            elif not any(
                own.resolve().is_relative_to(Path(entry).resolve()) for own in (root, real)
            ):
                waiting.append(Path(entry))  # Last, so that a folder's own place gives its label.
