"""Encoded rows on disk: a JSON manifest, and a folder of .npy files.

The files are written into a new folder, and the manifest that names it is swapped in last. So a
reader sees the old cache or the new one, never a mixture. Writers take turns.
docs/reference/cache.md has the format.
"""

import json
import os
import re
import shutil
import tempfile
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock

from tffeed.core.column import Column, word_buffers
from tffeed.core.errors import DataError
from tffeed.core.keys import Array, Spacing
from tffeed.core.rows import Rows
from tffeed.encode.codecs import Codec
from tffeed.encode.schema import Schema
from tffeed.stores.encoded import EncodedStore

FORMAT, VERSION, MANIFEST = "tffeed-cache", 2, "manifest.json"

_LOCK = ".tffeed-lock"
_MOST_PENDING = 64 << 10
_DATA_FOLDER = re.compile(r"data-[0-9a-f]{32}")
_INT64, _BYTE = np.dtype(np.int64), np.dtype(np.uint8)


def create(
    path: str | os.PathLike[str] | None,
    overwrite: bool,
    schema: Schema,
    blocks: Iterable[Rows],
    spacing: Callable[[], Spacing],
) -> EncodedStore:
    """Write a cache and open it. Without a path, its files go when the table does.

    `spacing` is asked once the rows are written.
    """
    folder = Path(tempfile.mkdtemp(prefix="tffeed-") if path is None else path).absolute()
    is_new = path is None or not folder.exists()
    _check_destination(folder, overwrite=True)  # Not even a lock goes into another's folder.
    try:
        with FileLock(folder / _LOCK):
            try:
                _check_destination(folder, overwrite)
                _write(folder, schema, blocks, spacing)
                table = read(folder)
            finally:
                with suppress(OSError):  # Whoever waits for this file notices, and makes another.
                    (folder / _LOCK).unlink()
    except BaseException:
        if path is None:
            shutil.rmtree(folder, ignore_errors=True)
        elif is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
    if path is None:
        weakref.finalize(table, _remove, folder, vars(table), os.getpid())
    return table


def _remove(folder: Path, maps: dict[str, Any], owner: int) -> None:
    if os.getpid() == owner:  # A forked child must not take its parent's files.
        maps.clear()  # Windows deletes no file that is mapped.
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            warnings.warn(f"The temporary cache {folder} could not be removed.", stacklevel=1)


def _check_destination(folder: Path, overwrite: bool) -> None:
    if not folder.exists():
        return
    names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else [folder.name]
    names = [name for name in names if name != _LOCK]
    foreign = [name for name in names if not _DATA_FOLDER.fullmatch(name)]
    # A damaged manifest is still known by the data folder beside it.
    if foreign and (foreign != [MANIFEST] or not (names[1:] or _manifest(folder))):
        raise FileExistsError(
            f"{folder} holds something other than a cache ({foreign[0]}), so it is left alone. "
            "Choose a new or empty folder."
        )
    if foreign and not overwrite:
        raise FileExistsError(
            f"{folder} holds a cache already. Open it with tffeed.load, or pass overwrite=True."
        )


def _write(
    folder: Path, schema: Schema, blocks: Iterable[Rows], spacing: Callable[[], Spacing]
) -> None:
    data = folder / f"data-{uuid.uuid4().hex}"
    data.mkdir(parents=True)
    stale = [old for old in folder.iterdir() if _DATA_FOLDER.fullmatch(old.name) and old != data]
    try:
        n_rows, stored = _write_rows(data, schema, blocks)
        manifest = {"format": FORMAT, "version": VERSION, "data": data.name, "rows": n_rows}
        manifest |= {"stored": stored, "spacing": spacing(), "encoding": schema.to_json()}
        with (data / MANIFEST).open("w", encoding="utf-8") as file:
            json.dump(manifest, file, indent=1)
            _sync(file)
    except BaseException:
        shutil.rmtree(data, ignore_errors=True)
        raise
    (data / MANIFEST).replace(folder / MANIFEST)
    for old in stale:
        shutil.rmtree(old, ignore_errors=True)


class _GrowingArray:
    """A .npy file that is appended to. NumPy leaves room in the header for the final length.

    It is open only while it is written: a wide frame has more files than a process may open.
    """

    def __init__(self, path: Path, first: Array) -> None:
        self._path, self._dtype, self._shape, self.length = path, first.dtype, first.shape[1:], 0
        self._pending = bytearray()
        with path.open("wb") as file:
            self._write_header(file)

    def append(self, values: Array) -> None:
        data = np.ascontiguousarray(values, self._dtype).reshape(-1).view(_BYTE).data
        self.length += len(values)
        if len(self._pending) + len(data) < _MOST_PENDING:
            self._pending += data
            return
        with self._path.open("ab") as file:
            file.writelines([self._pending, data])
        self._pending.clear()

    def finish(self) -> None:
        with self._path.open("r+b") as file:
            self._write_header(file)
            file.seek(0, os.SEEK_END)
            file.write(self._pending)
            _sync(file)

    def _write_header(self, file: Any) -> None:
        descr = np.lib.format.dtype_to_descr(self._dtype)
        header = {"descr": descr, "fortran_order": False, "shape": (self.length, *self._shape)}
        np.lib.format.write_array_header_1_0(file, header)


def _write_rows(data: Path, schema: Schema, blocks: Iterable[Rows]) -> tuple[int, list[int]]:
    numbers = {field.path: number for number, field in enumerate(schema.fields)}
    arrays: dict[str, _GrowingArray] = {}
    ends: dict[str, int] = {}

    def append(name: str, values: Array) -> None:
        if name not in arrays:
            arrays[name] = _GrowingArray(data / f"{name}.npy", values)
        arrays[name].append(values)

    def append_offsets(name: str, offsets: Array) -> None:
        append(name, offsets[name in ends :].astype(_INT64) + ends.get(name, 0))
        ends[name] = ends.get(name, 0) + int(offsets[-1])

    for rows in blocks:
        append("index", rows.positions.astype(_INT64))
        stored = [numbers[path] for path in rows.columns]
        for number, column in zip(stored, rows.columns.values(), strict=True):
            values = column.values
            if column.words is not None:
                column = column.compact()
                text, offsets = word_buffers(column.words)
                known = arrays[f"{number}-words"].length - 1 if f"{number}-words" in ends else 0
                values = column.values.astype(_INT64) + known
                append(f"{number}-text", text)
                append_offsets(f"{number}-words", offsets)
            append(f"{number}-values", values)
            if column.offsets is not None:
                append_offsets(f"{number}-offsets", column.offsets)
    for array in arrays.values():
        array.finish()
    return arrays["index"].length, stored


def _sync(file: Any) -> None:
    file.flush()
    os.fsync(file.fileno())


def read(folder: Path) -> EncodedStore:
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(f"There is no cache in {folder}. Make one with feeder.cache(path).")
    manifest = _manifest(folder)
    try:
        if manifest is None:
            raise ValueError(f"{MANIFEST} is not a tffeed manifest")
        if manifest["version"] <= VERSION:
            return _open(folder, manifest)
    except (ValueError, KeyError, TypeError, IndexError, EOFError, FileNotFoundError) as error:
        if _manifest(folder) != manifest:  # It was overwritten while it was being opened.
            return read(folder)
        raise DataError(
            f"The cache in {folder} is damaged: {error}. Make it anew with "
            "feeder.cache(path, overwrite=True)."
        ) from error
    raise DataError(
        f"The cache in {folder} has format version {manifest['version']}, and this tffeed reads up "
        f"to version {VERSION}. Upgrade tffeed."
    )


def _manifest(folder: Path) -> Mapping[str, Any] | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (ValueError, OSError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None


def _open(folder: Path, manifest: Mapping[str, Any]) -> EncodedStore:
    if not _DATA_FOLDER.fullmatch(manifest["data"]):
        raise ValueError(f"{manifest['data']!r} is not the name of a data folder")
    data, n_rows = folder / manifest["data"], manifest["rows"]
    schema = Schema.from_json(manifest["encoding"])
    index = _map(data / "index.npy", _INT64, (n_rows,))
    columns = {
        schema.fields[number].path: _column(data, number, schema.fields[number], n_rows)
        for number in manifest["stored"]
    }
    if not n_rows or any(field.path not in columns for field in schema.of_role("x")):
        raise ValueError(f"{MANIFEST} lists no rows, or not all of x")
    table = EncodedStore(schema, Rows(columns, index))
    table.folder, table.spacing = folder, manifest["spacing"]
    return table


def _column(data: Path, number: int, field: Codec, n_rows: int) -> Column:
    offsets, words, dtype = None, None, field.numpy_dtype
    if field.ragged:
        offsets = _map(data / f"{number:d}-offsets.npy", _INT64, (n_rows + 1,))
        n_rows = int(offsets[-1])
    if dtype.hasobject:
        bounds, dtype = _map(data / f"{number:d}-words.npy", _INT64, None), _INT64
        text = _map(data / f"{number:d}-text.npy", _BYTE, (int(bounds[-1]),))
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(text)]
        words = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
        words.validate(full=True)
    values = _map(data / f"{number:d}-values.npy", dtype, (n_rows, *field.fixed_shape))
    return Column(values, None, words, offsets)


def _map(file: Path, dtype: np.dtype[Any], shape: tuple[int, ...] | None) -> Array:
    try:
        array = np.load(file, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{file.name} is truncated or no .npy file ({error})") from error
    if array.dtype.str != dtype.str.replace("<V", "|V") or array.shape != (shape or (array.size,)):
        raise ValueError(
            f"{file.name} holds {array.dtype} of shape {array.shape}, but {MANIFEST} says "
            f"{dtype} of shape {shape}"
        )
    with pa.memory_map(str(file)) as mapped:  # Unlike NumPy's map, this keeps no file open.
        buffer = mapped.read_buffer()
    return np.frombuffer(buffer, dtype, array.size, array.offset).reshape(array.shape)
