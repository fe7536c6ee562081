"""Run a request: fetch each block, fill it up, and put it through the stages."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from tffeed.core.rows import Rows, join
from tffeed.run.blocks import Block, Part, Span, Supply
from tffeed.run.mix.supply import MixSupply
from tffeed.run.reading import ReadSupply
from tffeed.run.request import Request
from tffeed.run.streams import StreamSupply
from tffeed.run.tables import TableSupply
from tffeed.run.workers import Workers, ahead, results

T = TypeVar("T")

Pass = Generator[T | None, None, None]


def run(request: Request, deliver: Callable[[Block], T]) -> Pass[T]:
    """`deliver` is the consumer's own last stage."""
    spans = request.claim()
    request.recipe.store.check_unchanged()
    supply = _supply(request)
    stages = [*request.stages.values(), deliver]
    workers = Workers(supply.threads)
    jobs = _jobs(request, supply, spans, stages, workers)
    with closing(workers), closing(supply), closing(jobs):
        yield from results(ahead(jobs, request.sizes.depth if supply.threads else 0))


def _supply(request: Request) -> Supply:
    if request.recipe.store.members:
        return MixSupply(request, _supply)
    if reading := request.recipe.store.reading(request.paths):
        return ReadSupply(request, reading, _supply)
    return TableSupply(request) if request.recipe.by_position else StreamSupply(request)


def blocks(request: Request) -> Generator[Block, None, None]:
    """A pass for a consumer that can wait."""
    with closing(run(request, lambda block: block)) as made:
        # All of a block's rows may have been skipped.
        yield from (block for block in made if block and len(block.positions))


def _jobs(
    request: Request,
    supply: Supply,
    spans: Iterator[Span],
    stages: Sequence[Callable[[Any], Any]],
    workers: Workers,
) -> Generator[Future[Any] | None, None, None]:
    """Filler comes from the epoch's first batch, so that is copied as it goes by."""
    first: Future[tuple[Rows, Rows]] | None = None
    with closing(supply.parts(spans)) as parts:
        for part in parts:
            if part is None:
                yield None
                continue
            if request.policy == "pad" and part.cut.step == 0:
                first = workers.submit(partial(_with_spare_batch, part))
                part = part._replace(fetch=partial(_own_rows, first))
            elif part.cut.pad and first is None:  # A resumed pass has not seen that batch.
                for early in supply.parts([Span(part.cut.epoch, 0, 1)]):
                    first = early and workers.submit(partial(_with_spare_batch, early))
                    yield None
            yield workers.submit(partial(_block, part, first, stages))


def _with_spare_batch(part: Part) -> tuple[Rows, Rows]:
    rows = part.fetch()
    return rows, rows.cycled(part.cut.size)


def _own_rows(first: Future[tuple[Rows, Rows]]) -> Rows:
    return first.result()[0]


def _block(
    part: Part, first: Future[tuple[Rows, Rows]] | None, stages: Sequence[Callable[[Any], Any]]
) -> Any:
    cut = part.cut
    rows = [part.fetch()] if cut.pad < cut.size else []  # A shard may get filler alone.
    if cut.pad and first:
        rows.append(first.result()[1].cycled(cut.pad))
    block = Block(cut, *join(rows), {})
    for stage in stages:
        block = stage(block)
    return block
