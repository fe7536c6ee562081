"""A small table, as text and as HTML."""

from collections.abc import Sequence
from html import escape

_MOST_ROWS = 60


def _shortened(rows: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    if len(rows) <= _MOST_ROWS:
        return rows
    return [
        *rows[:_MOST_ROWS],
        [f"... {len(rows) - _MOST_ROWS:,} more"] + [""] * (len(rows[0]) - 1),
    ]


def as_text(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    table = [header, *_shortened(rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    return "\n".join([title, *lines])


def as_html(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        # The span keeps a notebook from reading text between dollar signs as mathematics.
        texts = (escape(cell).replace("$", "<span>$</span>") for cell in cells)
        return (
            "<tr>" + "".join(f'<{tag} style="text-align:left">{t}</{tag}>' for t in texts) + "</tr>"
        )

    body = "".join(line("td", row) for row in _shortened(rows))
    table = (
        f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>" if rows else ""
    )
    return f"<p><b>{escape(title)}</b></p>{table}"
