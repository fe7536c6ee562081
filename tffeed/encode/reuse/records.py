"""Records as JSON gives them, as the columns that a schema needs."""

from collections.abc import Mapping
from typing import Any

from tffeed.convert.cells import is_null
from tffeed.core.errors import DataError, listing
from tffeed.core.keys import Address, KeyPath, flatten
from tffeed.encode.schema import Schema


def with_gaps(leaves: Mapping[KeyPath, Any], schema: Schema, read: bool) -> dict[KeyPath, Any]:
    """Each list of records in x as columns, with a gap where a record leaves out a key.

    With `read`, the keys are those that it was given, which the fields need not show.
    """
    if read:
        fed = [at for path, at in schema.picks if path[0] == "x"]
        targets = {at for path, at in schema.picks if path[0] == "y"}
    else:
        fed = [at for field in schema.of_role("x") for at in field.addresses]
        targets = set(schema.targets.values())
    ready: dict[KeyPath, Any] = {}
    for path, leaf in leaves.items():
        listed = fed and path[0] == "x" and isinstance(leaf, list) and leaf
        if listed and all(isinstance(record, Mapping) for record in leaf):
            ready |= _columns(path, leaf, fed, targets, schema.unfed)
        else:
            ready[path] = leaf
    return ready


def _columns(
    path: KeyPath,
    records: list[Any],
    fed: list[Address],
    targets: set[Address],
    unfed: tuple[Address, ...],
) -> dict[Address, list[Any]]:
    needed = dict.fromkeys(at for at in fed if at[: len(path)] == path != at)
    known = {*needed, *targets, *unfed}
    rows = [flatten(record, path) if record else {} for record in records]
    for number, row in enumerate(rows):
        if (lacking := needed.keys() - row.keys()) and (unknown := row.keys() - known):
            raise DataError(
                f"Record {number} lacks {_names(lacking)}, and has {_names(unknown)}, which the "
                "first data did not have. Mend the key's spelling, or give the gap as null."
            )
    addresses = needed | dict.fromkeys(at for row in rows for at in row)
    columns = {at: [row.get(at) for row in rows] for at in addresses}
    for at in (targets & columns.keys()) - needed.keys():
        if all(map(is_null, columns[at])):  # These rows are yet to be predicted.
            del columns[at]
    return columns


def _names(addresses: set[Address]) -> str:
    return listing(sorted(str(address[-1]) for address in addresses))
