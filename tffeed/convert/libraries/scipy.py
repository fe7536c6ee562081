"""SciPy's sparse matrices stay sparse, as CSR."""

from typing import Any

from tffeed.convert.libraries.base import Adapter
from tffeed.core.column import Column


class Sparse(Adapter):
    module, classes, cell_kind, is_rows = "scipy.sparse", ("spmatrix", "sparray"), "list", True

    def cell(self, value: Any) -> Any:
        dense = value.toarray()
        return dense[0] if dense.ndim == 2 and len(dense) == 1 else dense

    def by_rows(self, leaf: Any) -> Any:
        return leaf.tocsr() if leaf.ndim == 2 else leaf

    def plain(self, leaf: Any) -> Column:
        if leaf.shape[1:] in ((), (1,)) or leaf.ndim > 2:
            return Column(leaf.toarray())
        rows = leaf.tocsr()
        if not rows.has_canonical_format:  # A cell may be split over several entries.
            rows = rows.copy()
            rows.sum_duplicates()
        return Column(rows)


ADAPTERS = [Sparse()]
