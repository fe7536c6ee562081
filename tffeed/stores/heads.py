"""Find rows that show a column's type and shape, where its first ones are all gaps."""

from collections.abc import Callable, Iterable, Sequence

from tffeed.core.column import SAMPLE_ROWS, Column
from tffeed.core.keys import Address
from tffeed.encode.columns.shapes import is_blank


def head_of(column: Column) -> Column:
    """The first rows of a chunk or, if they tell nothing, those from its first value on."""
    head = column.take(slice(0, SAMPLE_ROWS))
    if is_blank(head) and not is_blank(column):
        start = int(column.gaps().argmin())
        return column.take(slice(start, start + SAMPLE_ROWS))
    return head


def telling_heads(
    addresses: Sequence[Address],
    chunks: Iterable[int],
    heads_of: Callable[[int, Sequence[Address]], dict[Address, Column]],
) -> dict[Address, Column]:
    """Each column's head in the first chunk where it has a value."""
    heads: dict[Address, Column] = {}
    for chunk in chunks:
        heads |= heads_of(chunk, addresses)
        if not (addresses := [at for at in addresses if is_blank(heads[at])]):
            break
    return heads
