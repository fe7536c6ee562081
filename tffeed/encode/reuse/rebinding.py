"""Find the columns of other data that give a schema's fields."""

from tffeed.convert.leaves import Layout
from tffeed.core.errors import DataError
from tffeed.core.keys import KeyPath, describe, of_role
from tffeed.core.options import Options
from tffeed.encode.codecs import Codec
from tffeed.encode.fields.binding import (
    Binding,
    Bindings,
    IfPresent,
    addresses_of,
    checked,
    find,
    find_one,
    own_leaves,
    split_weights,
    whole_frame,
)
from tffeed.encode.schema import Schema


def rebind(layout: Layout, schema: Schema, options: Options) -> Bindings:
    """The bindings that give a schema's fields from other data. Labels may be absent."""
    inputs = addresses_of(layout, "x")
    present = inputs | addresses_of(layout, "y")
    own_labels = bool(of_role(layout, "y"))
    targets = schema.targets
    labelled = own_labels or any(target in present for target in targets.values())
    if own_labels and not schema.of_role("y"):
        raise DataError("The encoding has no labels, so it cannot take y. Build a new feeder.")

    bindings: Bindings = {}
    for field in schema.of_role("x", "y") if labelled else schema.of_role("x"):
        path = field.path if own_labels else targets.get(field.path, field.path)
        bindings[field.path] = _rebind_field(layout, field, path)
    lacking = [at for binding in bindings.values() for at in binding.addresses if at not in present]
    if lacking:
        raise DataError(
            f"The data lacks {', '.join(map(describe, lacking))}, which the encoding needs. "
            f"Columns and keys are matched by name; it has {', '.join(map(describe, present))}."
        )
    bindings |= own_leaves(layout, "weight")
    for path, name in split_weights(options.sample_weight)[1].items():
        if labelled and (find(inputs, name) or not isinstance(name, IfPresent)):
            bindings[path] = Binding((find_one(inputs, name, "sample_weight"),))
    unread = [role for role in schema.read if of_role(bindings, role)]
    if unread and options.read is None:
        raise ValueError(
            f"The encoding was learnt from {unread[0]} after read, which it does not store. Make "
            "the feeder with encoding= and the same read, or with read=lambda row: row if these "
            "rows have been through it."
        )
    return checked(bindings)


def _rebind_field(layout: Layout, field: Codec, path: KeyPath) -> Binding:
    if field.sources:
        return Binding(field.sources)
    frame = layout.get(path)
    if field.columns and (frame is not None or path[0] == "x"):
        return Binding(tuple((*path, name) for name in field.columns), matrix=True)
    return Binding((path,)) if frame is None else whole_frame(path, frame)
