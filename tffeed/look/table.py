"""A small table, which shows as text in a terminal and as HTML in a notebook."""

from collections.abc import Sequence
from html import escape

_MOST_ROWS = 60


class Table:
    def __init__(self, title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        if (more := len(rows) - _MOST_ROWS) > 0:
            rows = [*rows[:_MOST_ROWS], [f"... {more:,} more"] + [""] * (len(header) - 1)]
        self._title, self._header, self._rows = title, header, rows

    def __repr__(self) -> str:
        table = [self._header, *self._rows] if self._rows else []
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join([self._title, *lines])

    def _repr_html_(self) -> str:
        head, body = _line("th", self._header), "".join(_line("td", row) for row in self._rows)
        table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>" if body else ""
        return f"<p><b>{escape(self._title)}</b></p>{table}"


def _line(tag: str, cells: Sequence[str]) -> str:
    # The span keeps a notebook from reading text between dollar signs as mathematics.
    texts = (escape(cell).replace("$", "<span>$</span>") for cell in cells)
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{t}</{tag}>' for t in texts) + "</tr>"
