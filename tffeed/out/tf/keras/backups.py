"""A backup's folder. A kill at any moment leaves the last whole backup in it."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from tffeed.core.keys import Array

_PARTIAL = ".partial"


class Backup(NamedTuple):
    epoch: int  # Keras's.
    step: int  # The batches of that epoch that are done.
    state: Mapping[str, Array]


class BackupFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "://" in str(path):
            raise ValueError(
                f"backup_dir must be the path of a local or mounted folder, not {path!r}."
            )
        self.path = Path(path).expanduser().absolute()
        self._backup, self._owner = self.path / "backup.npz", self.path / "fingerprint.json"

    def read(self, fingerprint: Mapping[str, str]) -> Backup | None:
        if not self._backup.exists():
            return None
        theirs = json.loads(self._owner.read_text()) if self._owner.exists() else fingerprint
        names = {**fingerprint, **theirs}
        if others := [name for name in names if fingerprint.get(name) != theirs.get(name)]:
            raise ValueError(
                f"The backup in {self.path} belongs to a run with other {', '.join(others)}. "
                "To start afresh, use another backup_dir or delete this one. To go on from the "
                f"backup all the same, delete only its {self._owner.name}."
            )
        try:
            with np.load(self._backup) as file:
                epoch, step, dtypes = json.loads(file["contents"].item())
                state = {name: file[name].view(dtype) for name, dtype in dtypes.items()}
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
            raise ValueError(f"{self._backup} is damaged. Delete it to start afresh.") from error
        return Backup(epoch, step, state)

    def claim(self, fingerprint: Mapping[str, str]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        with _replacing(self._owner) as file:
            file.write(json.dumps(fingerprint, indent=1).encode())

    def write(self, backup: Backup) -> None:
        dtypes = {name: array.dtype.name for name, array in backup.state.items()}
        # As plain bytes, since NumPy's format knows no bfloat16.
        arrays = {name: array.view(f"V{array.itemsize}") for name, array in backup.state.items()}
        contents = json.dumps([backup.epoch, backup.step, dtypes])
        with _replacing(self._backup) as file:
            np.savez(file, contents=contents, **arrays)  # type: ignore[arg-type]

    def delete(self) -> None:
        """Other files in the folder are the user's."""
        for path in (self._backup, self._owner):
            path.unlink(missing_ok=True)
            path.with_suffix(_PARTIAL).unlink(missing_ok=True)
        with suppress(OSError):
            self.path.rmdir()


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    with path.with_suffix(_PARTIAL).open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    path.with_suffix(_PARTIAL).replace(path)
