"""Learn from all of a schema's unprepared fields, and make the schema that applies the result."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tffeed.core.column import Column
from tffeed.core.errors import DataError
from tffeed.core.keys import KeyPath, describe
from tffeed.core.preparing import Category, Date, Number
from tffeed.core.rows import Rows
from tffeed.encode.codecs import Codec
from tffeed.encode.codecs.prepared import Prepared, PreparedTarget
from tffeed.encode.codecs.unprepared import Unprepared, UnpreparedTarget
from tffeed.encode.columns.parsing import NO_TIME, times
from tffeed.encode.prepare.auto import TextLearner
from tffeed.encode.prepare.learners import CategoryLearner, DateLearner, Learner, NumberLearner
from tffeed.encode.prepare.steps import Calendar, Lookup, Step
from tffeed.encode.schema import Schema


class Study:
    """A learner for each of some fields."""

    def __init__(self, fields: Iterable[Unprepared], exact: bool = False) -> None:
        self._fields = {field.path: field for field in fields}
        self._learners = {path: _learner(field, exact) for path, field in self._fields.items()}

    @classmethod
    def of(cls, fields: Iterable[Unprepared], rows: Rows) -> "Study":
        (study := cls(fields)).add(rows)
        return study

    def add(self, rows: Rows) -> None:
        for path, field in self._fields.items():
            column = rows.columns[path]
            if isinstance(field, UnpreparedTarget):
                column = Column(field.counted(column.values))
            self._learners[path].add(column, rows.positions)

    def merge(self, other: "Study") -> None:
        for path, learner in self._learners.items():
            learner.merge(other._learners[path])

    def steps(self) -> dict[KeyPath, Step]:
        return {path: learner.step() for path, learner in self._learners.items()}


def _learner(field: Unprepared, exact: bool) -> Learner:
    name, rule = describe(field.source), field.column_rule
    if isinstance(rule, Number):
        rule = replace(rule, impute=None) if isinstance(field, UnpreparedTarget) else rule
        return NumberLearner(name, rule, (field.fixed_shape or (1,))[-1], exact)
    if isinstance(rule, Category):
        return CategoryLearner(name, rule)
    return DateLearner(name) if isinstance(rule, Date) else TextLearner(name, field.keys[0])


def subjects(schema: Schema, present: Collection[KeyPath]) -> list[Unprepared]:
    """The fields to learn from. A label that is also fed is learnt once, as an input."""
    own = {field.path: field for field in schema.fields if isinstance(field, Unprepared)}
    for label, fed in _twins(schema).items():
        own[fed] = replace(own[fed], rule=own.pop(label).rule)
    if lacking := [field for path, field in own.items() if path not in present]:
        raise DataError(f"The data lacks {describe(lacking[0].source)}, which prepare must learn.")
    return list(own.values())


def _twins(schema: Schema) -> dict[KeyPath, KeyPath]:
    raw = [field for field in schema.fields if isinstance(field, Unprepared) and field.is_number]
    fed = {field.path for field in raw if field.role == "x"}
    return {field.path: field.source for field in raw if field.role == "y" and field.source in fed}


def learnt(schema: Schema, steps: Mapping[KeyPath, Step]) -> Schema:
    twins, next_id = _twins(schema), 0
    # A frame's columns make one field of numbers and one of ids. Each stands where its first does.
    groups: dict[object, list[tuple[Unprepared, Step]]] = {}
    order: dict[object, Codec] = {}
    for field in schema.fields:
        key: object = field.path
        if isinstance(field, Unprepared):
            step = steps[twins.get(field.path, field.path)]
            if field.merged:
                key = field.path[:-1], isinstance(step, Lookup)
                if isinstance(step, Lookup):
                    step, next_id = replace(step, first_id=next_id), next_id + step.size
            groups.setdefault(key, []).append((_settled(field, step), step))
        order.setdefault(key, field)
    made = [_prepared(groups[key]) if key in groups else own for key, own in order.items()]
    return replace(schema, fields=_in_order(made))


def unlearnt(schema: Schema) -> Schema:
    groups = (own.inputs if isinstance(own, Prepared) else [own] for own in schema.fields)
    return replace(schema, fields=tuple(field for group in groups for field in group))


def _settled(field: Unprepared, step: Step) -> Unprepared:
    """As it is to take any data from now on: at full precision, and dates as dates or text."""
    if field.is_number:
        return replace(field, dtype="float64")
    if not (isinstance(step, Calendar) and field.kind == "text"):
        return field
    fill = int(times(pa.array(field.fills)).view(np.int64)[0]) if field.fills[0] else NO_TIME
    return replace(field, kind="time", dtype="int64", rule=("Date",), fills=(fill,))


def _prepared(pairs: list[tuple[Unprepared, Step]]) -> Prepared:
    inputs, steps = zip(*pairs, strict=True)
    return (Prepared if inputs[0].role == "x" else PreparedTarget).of(inputs, steps)


def _in_order(fields: list[Codec]) -> tuple[Codec, ...]:
    """A frame's "numbers" come before its "categories", whichever kind its first column is."""
    by_path: dict[KeyPath, Codec] = {}
    for field in fields:
        if by_path.setdefault(field.path, field) is not field:
            raise DataError(
                f"prepare makes {describe(field.path)}, and a column of that name is fed beside "
                "it. Rename the column, or pass by_column=True."
            )
    ordered: dict[KeyPath, Codec] = {}
    for path, field in by_path.items():
        if field.sources and (numbers := by_path.get((*path[:-1], "numbers"))):
            ordered[numbers.path] = numbers
        ordered[path] = field
    return tuple(ordered.values())
