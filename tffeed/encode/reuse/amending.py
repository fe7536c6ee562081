"""The options that can still change once a schema has been learnt."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tffeed.core.options import Options, is_set
from tffeed.encode.codecs import Values
from tffeed.encode.codecs.prepared import Prepared
from tffeed.encode.fields.keyed import Keyed
from tffeed.encode.schema import Schema


def amended(schema: Schema, changes: Mapping[str, Any]) -> Schema:
    """A schema that was not learnt from this data, under the options that may still change."""
    if fixed := Options.fixed_once_learnt([name for name in changes if is_set(changes[name])]):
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
