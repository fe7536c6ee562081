"""A table over a source that gives whole chunks: dask, HDF5 and Zarr."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tffeed.encode.encoder import Encoder
from tffeed.errors import DataError, report
from tffeed.machine import empty
from tffeed.sources.base import ChunkedSource
from tffeed.sources.column import Column, concat
from tffeed.structure import Array, Path
from tffeed.tables.base import EncodedTable


@dataclass(eq=False)
class ChunkedTable:
    """Reads any set of rows into memory, touching each of their chunks once."""

    source: ChunkedSource
    encoder: Encoder
    positions = spacing = None  # As in a `Table`: its rows are the data first given.

    @property
    def n_rows(self) -> int:
        return int(self.source.edges[-1])

    def read(self, rows: Array, paths: Sequence[Path], stopped: Callable[[], bool]) -> EncodedTable:
        """`rows` are sorted and distinct. They become rows 0, 1, ... of the result."""
        edges = self.source.edges
        bounds = np.searchsorted(rows, edges)
        jobs = {}
        for chunk in np.flatnonzero(np.diff(bounds)).tolist():
            wanted = rows[bounds[chunk] : bounds[chunk + 1]]
            whole = len(wanted) == edges[chunk + 1] - edges[chunk]
            jobs[chunk] = partial(_encode_chunk, self.encoder, paths, None if whole else wanted)

        # Dense columns go straight to their place, so that a buffer is never held twice.
        dense = {
            path: empty((len(rows), *field.fixed_shape), field.numpy_dtype)
            for path in paths
            if not (field := self.encoder.fields[path]).ragged and field.dtype != "object"
        }
        others: dict[int, dict[Path, Column]] = {}

        errors: dict[int, DataError] = {}

        def deliver(chunk: int, columns: dict[Path, Column] | DataError) -> None:
            if stopped():
                raise InterruptedError("The pass was closed.")
            if isinstance(columns, DataError):
                errors[chunk] = columns
                return
            for path, out in dense.items():
                out[bounds[chunk] : bounds[chunk + 1]] = columns[path].values
            others[chunk] = {path: c.compact() for path, c in columns.items() if path not in dense}

        self.source.read(jobs, self.encoder.addresses(paths), deliver)
        if errors:  # In the order of the rows, not of whichever chunk came first.
            in_order = [errors[chunk] for chunk in sorted(errors)]
            faults = [fault for error in in_order for fault in error.faults]
            raise report(faults) if faults else in_order[0]
        columns = {
            path: Column(dense[path]) if path in dense else concat([others[c][path] for c in jobs])
            for path in paths
        }
        return EncodedTable(self.encoder.schema, columns)


def _encode_chunk(
    encoder: Encoder, paths: Sequence[Path], rows: Array | None, raw: dict[Path, Column], start: int
) -> dict[Path, Column] | DataError:
    if rows is not None:
        raw = {at: column.take(rows - start) for at, column in raw.items()}
    try:
        return encoder.encode(paths, raw, start if rows is None else rows)
    except DataError as error:
        return error.with_traceback(None)  # Its frames would keep the whole chunk alive.
