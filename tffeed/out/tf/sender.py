"""The Python end of a dataset: it runs passes, and sends their blocks with the notes for hooks."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from tffeed.core.column import Column
from tffeed.core.keys import ROLES, Array, KeyPath
from tffeed.encode.outputs import Slot
from tffeed.order.schedule import Cut
from tffeed.out.tf.guards.growth import Growth
from tffeed.out.tf.hooks.apply import need_stamp
from tffeed.out.tf.passes import Opener
from tffeed.out.tf.wire import Wire
from tffeed.run.blocks import Block
from tffeed.run.passes import Pass, run
from tffeed.run.request import Request

# Every row carries its batch's seed pair and epoch, so that cutting needs no care.
_STAMP = Slot(("stamp",), np.dtype(np.int64), (3,))
_FILLER = Slot(("filler",), np.dtype(np.int32), ())  # And how many rows at its end are filler.


class Sender(Opener):
    def __init__(self, request: Request, slots: Sequence[Slot]) -> None:
        # Without paths, so that datasets of the same shapes share their traced functions.
        self.wire = Wire(tuple(slot._replace(path=()) for slot in slots), not request.has_long_text)
        super().__init__(self.wire.nothing())
        self._request, self._slots, self._growth = request, slots, Growth(request)
        self.sent: deque[tuple[Cut, Array]] | None = None  # If set, each block's place goes here.

    def open(self) -> Pass[list[Array]]:
        with closing(self._growth.watch(run(self._request, self._send))) as blocks:
            for block in blocks:
                if block and self.sent is not None:
                    self.sent.append(block[:2])
                yield block and block[2]

    def _send(self, block: Block) -> tuple[Cut, Array, list[Array]]:
        columns = [
            block.columns[path] if path[0] in ROLES else Column(note(self._request, path, block))
            for path, *_ in self._slots
        ]
        return (
            block.cut,
            block.positions,
            self.wire.send(columns, block.cut.size, block.cut.batches),
        )


def notes(request: Request, seeded: bool = False) -> list[Slot]:
    """What hooks need beside a batch's data."""
    notes = [_STAMP] * (seeded or need_stamp(request)) + [_FILLER] * (request.policy == "pad")
    # The length of each row, for each padded leaf.
    if padded := sum(slot.padded for slot in request.slots):
        notes.append(Slot(("lengths",), np.dtype(np.int32), (padded,)))
    return notes


def note(request: Request, path: KeyPath, block: Block) -> Array:
    cut = block.cut
    if path == _STAMP.path:
        return request.stamps(cut).repeat(cut.size, 0)
    if path == _FILLER.path:
        return np.full(cut.size * cut.batches, cut.pad, np.int32)
    owners = [
        ("y", *key[1:]) if key[0] == "weight" else key for key in request.outputs.pad_values()
    ]
    return np.stack([np.diff(block.unpadded[key]) for key in owners], 1).astype(np.int32)
