"""Learn a schema from a sample of the data, or apply a given schema to other data."""

from collections.abc import Mapping
from dataclasses import replace

from tffeed.core.keys import Address, KeyPath, of_role
from tffeed.core.options import FOR_X, FOR_Y, Options
from tffeed.encode import codecs
from tffeed.encode.codecs import Codec
from tffeed.encode.codecs.weights import weighed_labels
from tffeed.encode.columns.shapes import row_shape
from tffeed.encode.encoder import Encoder
from tffeed.encode.fields.binding import Bindings, addresses_of, bind, refuse_structs
from tffeed.encode.fields.keyed import Keyed
from tffeed.encode.fields.leaf import Leaf, Sampled
from tffeed.encode.fields.numbers import check_numbers
from tffeed.encode.lengths import laid_out
from tffeed.encode.reuse.rebinding import rebind
from tffeed.encode.schema import Schema

_OPTIONS_FOR = {"x": Options.names(FOR_X), "y": Options.names(FOR_Y)}


def plan(source: Sampled, options: Options, schema: Schema | None) -> Encoder:
    if schema is None:
        bindings = bind(source.layout, options)
        refuse_structs(bindings)
        used = set(_addresses(bindings))
        unfed = tuple(at for at in addresses_of(source.layout, "x") if at not in used)
        schema = Schema((), options.one_hot, unfed=unfed)
    else:  # Only weights are left to learn, and no option applies to them.
        bindings = rebind(source.layout, schema, options)
        options = Options(options.x, class_weight=options.class_weight)
    return Encoder(_completed(schema, source, bindings, options), bindings)


def _completed(schema: Schema, source: Sampled, bindings: Bindings, options: Options) -> Schema:
    """With a codec for each field that has none yet."""
    fields = {field.path: field for field in schema.of_role("x", "y")}
    keyed = {name: _keyed(name, options, bindings, schema) for name in Options.names(FOR_X | FOR_Y)}
    sample = source.sample(_addresses(bindings), _counted_labels(bindings, keyed, options))
    uneven = {at for at, column in sample.items() if column.rectangular().offsets is not None}
    leaves = [
        Leaf(path, binding, [sample[at] for at in binding.addresses], keyed, source)
        for path, binding in bindings.items()
        if path not in fields
    ]
    check_numbers(leaves)
    for leaf in leaves:
        fields[leaf.path] = codecs.learn(replace(leaf, varies=_varies(leaf, uneven, fields)))
    asked = {leaf.path: leaf.option("pad_value") for leaf in leaves}
    return replace(schema, fields=tuple(laid_out(fields, asked, options.pad_value).values()))


def _addresses(bindings: Bindings) -> list[Address]:
    return [address for binding in bindings.values() for address in binding.addresses]


def _keyed(name: str, options: Options, bindings: Bindings, schema: Schema) -> Keyed:
    roles = [role for role, names in _OPTIONS_FOR.items() if name in names]
    keys = [own for path, b in bindings.items() if path[0] in roles for own in b.keys(path)]
    unfed = {str(key) for at in schema.unfed for key in at[1:]} if "x" in roles else ()
    return Keyed(name, getattr(options, name), keys, "the data" if roles[1:] else roles[0], unfed)


def _counted_labels(
    bindings: Bindings, keyed: Mapping[str, Keyed], options: Options
) -> list[Address]:
    """Those whose classes a store should count, if it reads all rows for the sample anyway."""
    keys = {path: bindings[path].keys(path)[0] for path in of_role(bindings, "y")}
    return [
        bindings[path].addresses[0]
        for path, own in keys.items()
        if options.class_weight is not None
        or keyed["multi_label"].get(own)
        or (keyed["n_classes"].get(own) or 0) > 1
    ]


def _varies(leaf: Leaf, uneven: set[Address], fields: Mapping[KeyPath, Codec]) -> bool:
    """`uneven` has the columns whose sampled rows differ in length."""
    column = leaf.sample[0]
    if leaf.path[0] == "weight":
        by_step = any(label.ragged for label in weighed_labels(leaf.path, fields))
        return by_step and row_shape(column.rectangular()) != (1,)
    if leaf.pad_value is None:
        return False
    if leaf.options["pad_value"].by_key or leaf.binding.addresses[0] in uneven:
        return True
    # Equally long lists may be chance, unless all rows were seen and others did vary.
    listed = column.offsets is not None or column.kind == "mixed"
    return listed and not (leaf.source.complete and uneven)
