"""Cut a mix's epochs into parts, and ask each member for its rows of them."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import tee
from typing import NamedTuple

import numpy as np

from tffeed.core.keys import Array
from tffeed.core.machine import cores
from tffeed.core.rows import Rows
from tffeed.order.mix.hands import Hand, Picked, Spread, counts_of
from tffeed.order.mix.shares import Weighted
from tffeed.order.segments import select
from tffeed.run.blocks import FILLER, Part, Span
from tffeed.run.mix.lanes import Cutting, Lane
from tffeed.run.mix.weave import weave
from tffeed.run.request import Request
from tffeed.run.supplying import MakeSupply
from tffeed.run.tables import exact_order
from tffeed.run.workers import Workers, ahead, results


class _Dealt(NamedTuple):
    """A span, with whose rows come when."""

    span: Span
    hand: Hand
    picks: dict[int, tuple[Array, int, int]]  # For each lane that is read at any row.


class MixSupply:
    def __init__(self, request: Request, make_supply: MakeSupply) -> None:
        assert request.schedule is not None
        self._request, self._schedule, sizes = request, request.schedule, request.sizes
        self._make_supply, self._store = make_supply, request.recipe.store
        self._edges, self.threads = self._store.edges, min(cores(), sizes.depth + 1)
        self._dealer, self._open = Workers(1), ExitStack()
        self._idle: list[list[Lane]] = []  # An outer mix asks for parts anew in each epoch.
        # Only weights can be absent, and a row without one weighs 1.
        self._absent = {
            path: np.ones(field.fixed_shape, field.numpy_dtype)
            for path, field in request.recipe.fields.items()
            if path in request.paths and any(path not in own.fields for own in self._store.members)
        }
        self._paths = list(request.paths)
        if request.on_error != "raise":
            self._absent[FILLER] = np.zeros((), bool)
            self._paths += [FILLER] if request.on_error == "fill" else []

    def close(self) -> None:
        self._dealer.close()
        self._open.close()

    def parts(self, spans: Iterable[Span]) -> Generator[Part | None, None, None]:
        lanes = self._idle.pop() if self._idle else self._new_lanes()
        try:
            yield from self._parts(spans, lanes)
        finally:
            self._idle.append(lanes)

    def _new_lanes(self) -> list[Lane]:
        lanes = (Lane(self._request, at, self._make_supply) for at in range(len(self._edges) - 1))
        return [self._open.enter_context(closing(lane)) for lane in lanes]

    def _parts(
        self, spans: Iterable[Span], lanes: Sequence[Lane]
    ) -> Generator[Part | None, None, None]:
        for member, lane in enumerate(lanes):
            if not lane.any_row:
                spans, own = tee(spans)
                lane.follow(map(partial(self._stretch, member), own))
        limits = self._request.sizes.limits()
        deals = (self._dealer.submit(partial(self._deal, span, lanes)) for span in spans)
        for dealt in results(ahead(deals, 1)):
            if dealt is None:
                yield None
                continue
            for member, picks in dealt.picks.items():
                lanes[member].pick(dealt.span.epoch, *picks)
            yield from self._epoch(dealt, lanes, limits)

    # Whose rows come when.

    def _hand(self, epoch: int) -> Hand:
        request, recipe, schedule = self._request, self._request.recipe, self._schedule
        if shares := request.shares:
            sizes = map(len, recipe.items_by_member) if recipe.part else np.diff(self._edges)
            return Weighted(schedule, epoch, shares.weights, list(map(int, sizes)), request.seed)
        if not recipe.by_position:
            return Spread(schedule, epoch, self._edges, request.seed)
        [segment] = exact_order(request).segments(epoch)
        return Picked(select(recipe.view.starts, select(*segment.draw())), self._edges)

    def _taken(self, hand: Hand, span: Span) -> Array:
        """How many rows each member gives before a span, and before its end."""
        steps = span.start, span.stop or self._schedule.steps
        return np.stack([hand.before(self._schedule.rows_before(step)) for step in steps], axis=1)

    def _stretch(self, member: int, span: Span) -> range:
        hand = self._hand(span.epoch)
        return hand.stretch(member)[slice(*self._taken(hand, span)[member])]

    def _deal(self, span: Span, lanes: Sequence[Lane]) -> _Dealt:
        recipe, hand, picks = self._request.recipe, self._hand(span.epoch), {}
        for member, (start, stop) in enumerate(self._taken(hand, span).tolist()):
            if lanes[member].any_row and start < stop:
                items = hand.items(member)
                if self._request.shares and recipe.part:  # It goes round the part's rows only.
                    rows = recipe.view.first_rows(recipe.items_by_member[member][items])
                    items = rows - self._edges[member]
                picks[member] = items, start, stop
        return _Dealt(span, hand, picks)

    # Fetching them.

    def _epoch(
        self, dealt: _Dealt, lanes: Sequence[Lane], limits: Iterator[int]
    ) -> Generator[Part | None, None, None]:
        schedule, n, (epoch, step, last) = self._schedule, len(lanes), dealt.span
        most = last = last or schedule.steps
        while step < last:
            cut = schedule.cut(epoch, step, min(next(limits), most, last - step))
            rows = map(schedule.rows_before, (step, step + cut.batches))
            members = dealt.hand.members(*rows)
            least, counts = (counts_of(own, n).tolist() for own in (members[: cut.size], members))
            for lane, first, wanted in zip(lanes, least, counts, strict=True):
                yield from lane.reach(first, wanted)
            for member, lane in enumerate(lanes):
                if lane.available < counts[member]:  # The block ends where a slow member runs dry.
                    batches = int(np.flatnonzero(members == member)[lane.available]) // cut.size
                    cut, members = cut._replace(batches=batches), members[: batches * cut.size]
                    counts = counts_of(members, n).tolist()
            cuttings = [lane.take(count) for lane, count in zip(lanes, counts, strict=True)]
            yield Part(cut, partial(self._rows, lanes, cuttings, members))
            step, most = step + cut.batches, 4 * cut.batches

    def _rows(self, lanes: Sequence[Lane], cuttings: list[list[Cutting]], members: Array) -> Rows:
        pieces = (
            Rows(rows.columns, rows.positions + edge)
            for lane, own, edge in zip(lanes, cuttings, self._edges, strict=False)
            for rows in map(lane.rows, own)
        )
        columns, positions = weave(pieces, members.argsort(kind="stable"), self._absent)
        rows = Rows({path: columns[path] for path in self._paths}, positions)
        if self._request.on_error == "omit" and (filler := columns[FILLER].values).any():
            return rows.take(np.flatnonzero(~filler))
        return rows
