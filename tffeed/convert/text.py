"""Text is held as codes into Arrow words, so that moving a row moves only an integer."""

from typing import Any

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column

_SAMPLE = 8192


def from_text(strings: Any) -> Column:
    """A column from an Arrow array or chunked array of text or bytes."""
    is_text = "string" in str(strings.type)
    words = strings.cast(pa.large_string() if is_text else pa.large_binary())
    missing = None
    if words.null_count:
        missing = words.is_null().to_numpy(zero_copy_only=False)
        words = words.fill_null("")
    head = words[:_SAMPLE]
    if 2 * len(head.unique()) < len(head):
        coded = single(words.dictionary_encode())
        return Column(coded.indices.to_numpy(), missing, coded.dictionary)
    return Column(
        np.arange(len(words), dtype=np.min_scalar_type(-len(words) - 1)), missing, single(words)
    )


def single(array: Any) -> Any:
    """One Arrow array from a chunked one, without a copy if it has one chunk."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
