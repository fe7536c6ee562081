"""Learn a schema from a sample of the data, or apply a given schema to other data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tffeed.core.column import Column
from tffeed.core.errors import DataError, listing
from tffeed.core.keys import Address, KeyPath, of_role
from tffeed.core.options import AMENDS, ENCODES, FOR_X, FOR_Y, Options, is_set
from tffeed.encode import codecs
from tffeed.encode.codecs import Codec, Values
from tffeed.encode.codecs.prepared import Prepared
from tffeed.encode.columns.shapes import row_shape
from tffeed.encode.encoder import Encoder
from tffeed.encode.fields.binding import Bindings, addresses_of, bind, refuse_structs
from tffeed.encode.fields.keyed import Keyed
from tffeed.encode.fields.leaf import Leaf, Sampled, typical
from tffeed.encode.fields.spoilt import check_numbers
from tffeed.encode.lengths import laid_out, pad_value
from tffeed.encode.reuse.rebinding import rebind
from tffeed.encode.schema import Schema

_OPTIONS_FOR = {"x": Options.names(FOR_X), "y": Options.names(FOR_Y)}


def plan(source: Sampled, options: Options, schema: Schema | None) -> Encoder:
    if schema is None:
        bindings = bind(source.layout, options)
        refuse_structs(bindings)
        used = {at for own in bindings.values() for at in own.addresses}
        unfed = tuple(at for at in addresses_of(source.layout, "x") if at not in used)
        schema = Schema((), options.one_hot, unfed=unfed)
    else:  # Only weights are left to learn, and no option applies to them.
        bindings = rebind(source.layout, schema, options.sample_weight)
        if options.read is None and (unread := [r for r in schema.read if of_role(bindings, r)]):
            raise ValueError(
                f"The encoding was learnt from {unread[0]} after read, which it does not "
                "store. Make the feeder with encoding= and the same read, or with "
                "read=lambda row: row if these rows have been through it."
            )
        options = Options(options.x, class_weight=options.class_weight)
    fields = {field.path: field for field in schema.of_role("x", "y")}
    keyed = {name: _keyed(name, options, bindings, schema) for name in Options.names(FOR_X | FOR_Y)}
    counted = [
        bindings[path].addresses[0]
        for path in of_role(bindings, "y")
        if options.class_weight is not None
        or keyed["multi_label"].get(bindings[path].keys(path)[0])
        or (keyed["n_classes"].get(bindings[path].keys(path)[0]) or 0) > 1
    ]
    pads = keyed["pad_value"]
    keyed["pad_value"] = pads.mapped(pad_value)
    sample = source.sample([at for own in bindings.values() for at in own.addresses], counted)
    uneven = {at for at, column in sample.items() if column.rectangular().offsets is not None}
    new = {path: binding for path, binding in bindings.items() if path not in fields}
    check_numbers(source, new, sample, keyed)
    _refuse_non_numbers({at: sample[at] for b in new.values() if b.matrix for at in b.addresses})
    for path, binding in new.items():
        own, pad = [sample[at] for at in binding.addresses], keyed["pad_value"]
        if path[0] == "weight":
            varies = _follows_ragged_labels(path, own[0], fields)
        else:
            # Equally long lists may be chance, unless all rows were seen and others did vary.
            listed = own[0].offsets is not None or own[0].kind == "mixed"
            seen = binding.addresses[0] in uneven or (listed and not (source.complete and uneven))
            varies = pad.get(binding.keys(path)[0]) is not None and (pad.by_key or seen)
        fields[path] = codecs.learn(Leaf(path, binding, own, varies, keyed, source))
    asked = {path: pads.get(binding.keys(path)[0]) for path, binding in new.items()}
    fields = laid_out(fields, asked, options.pad_value)
    return Encoder(replace(schema, fields=tuple(fields.values())), bindings)


def amended(schema: Schema, changes: Mapping[str, Any]) -> Schema:
    """A schema that was not learnt from this data, under the options that may still change."""
    learnt = Options.names(ENCODES, [name for name in changes if is_set(changes[name])])
    if fixed := sorted(set(learnt) - set(Options.names(AMENDS))):
        raise ValueError(
            f"{', '.join(fixed)} cannot be set here: this feeder applies an encoding that was "
            "learnt from other data. Set it on the feeder that the encoding came from."
        )
    fields = {field.path: field for field in schema.fields}
    if "fill" in changes:
        inputs = [field for field in schema.of_role("x") if isinstance(field, Values | Prepared)]
        fill = Keyed("fill", changes["fill"], [k for f in inputs for k in f.column_keys], "x")
        fields |= {field.path: field.filled(fill) for field in inputs}
    one_hot = bool(changes.get("one_hot", schema.one_hot))
    return replace(schema, fields=tuple(fields.values()), one_hot=one_hot)


def _keyed(name: str, options: Options, bindings: Bindings, schema: Schema) -> Keyed:
    roles = [role for role, names in _OPTIONS_FOR.items() if name in names]
    keys = [own for path, b in bindings.items() if path[0] in roles for own in b.keys(path)]
    unfed = {str(key) for at in schema.unfed for key in at[1:]} if "x" in roles else ()
    return Keyed(name, getattr(options, name), keys, "the data" if roles[1:] else roles[0], unfed)


def _follows_ragged_labels(path: KeyPath, weights: Column, fields: Mapping[KeyPath, Codec]) -> bool:
    labels = [field for at, field in fields.items() if at[: len(path)] == ("y", *path[1:])]
    return any(label.ragged for label in labels) and row_shape(weights.rectangular()) != (1,)


def _refuse_non_numbers(in_matrices: Mapping[Address, Column]) -> None:
    columns = {at: typical(column) for at, column in in_matrices.items()}
    if others := [at for at, own in columns.items() if own.kind != "number" or row_shape(own)]:
        role = others[0][0]
        fix = "Pass by_column=True to feed each column with its own dtype, or choose columns="
        raise DataError(
            f"A frame in {role} becomes one matrix of numbers, but these columns hold text, "
            f"times or lists: {listing([at[-1] for at in others], 50)}. "
            + (f"{fix}." if role == "x" else "Pass a dict of its columns instead.")
        )
