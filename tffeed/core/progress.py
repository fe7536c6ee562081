"""Progress bars for long passes, shown only where a person is watching."""

import sys
from typing import Any


def progress(title: str, total: int | None, unit: str) -> Any:
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # Otherwise tqdm leaves a thread behind.

    # With disable=None, tqdm itself stays quiet unless stderr is a terminal.
    disable = False if "ipykernel" in sys.modules else None
    return Bar(desc=title, total=total, unit=f" {unit}", disable=disable, delay=1, leave=False)
