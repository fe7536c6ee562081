"""Which columns of the data make up each leaf of a batch: `target`, `columns` and `by_column`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tffeed.encode.schema import Field, Schema
from tffeed.errors import DataError, listing, suggestion
from tffeed.options import Options
from tffeed.sources.leaves import Layout
from tffeed.structure import Path, describe, flatten, of_role


class Binding(NamedTuple):
    addresses: tuple[Path, ...]
    matrix: bool = False


class IfPresent(str):
    """The name of a weight column that other data need not have."""


Bindings = dict[Path, Binding]


def split_weights(sample_weight: Any) -> tuple[dict[Path, Any], dict[Path, Any]]:
    """The leaves of `sample_weight`: those that are data, and those that name a column."""
    leaves = {} if sample_weight is None else flatten(sample_weight, ("weight",))
    names = {path: leaf for path, leaf in leaves.items() if isinstance(leaf, str | int)}
    return {path: leaf for path, leaf in leaves.items() if path not in names}, names


def addresses_of(layout: Layout, role: str) -> dict[Path, Path]:
    """Every address of a role, with the leaf that holds it."""
    return {
        address: leaf
        for leaf in of_role(layout, role)
        for address in (
            [leaf] if layout[leaf] is None else [(*leaf, c) for c in layout[leaf] or ()]
        )
    }


def find(addresses: Iterable[Path], name: Any) -> list[Path]:
    """What a name stands for: a key or column of x, or else a column of a frame inside it."""
    addresses, text = list(addresses), str(name)
    outer = [address for address in addresses if address[1:2] in ((text,), (name,))]
    return outer or [address for address in addresses if address[1:] and address[-1] == text]


def find_one(addresses: Mapping[Path, Path], name: Any, option: str) -> Path:
    found = _require(addresses, name, option)
    if len(found) > 1:
        raise DataError(f"{option} must name one column, but {name!r} stands for {len(found)}.")
    return found[0]


def _require(addresses: Mapping[Path, Path], name: Any, option: str) -> list[Path]:
    if found := find(addresses, name):
        return found
    names = [str(key) for address in addresses for key in address[1:]]
    hint = suggestion(str(name), names) if names else "Only a frame or a dict has names."
    raise DataError(f"{option} names {name!r}, which x does not have. {hint}")


def bind(layout: Layout, options: Options) -> Bindings:
    """The bindings that the options ask for."""
    inputs = addresses_of(layout, "x")
    labels = _own_leaves(layout, "y")
    if options.target is not None:
        if labels:
            raise ValueError("y and target both give the labels. Pass one of them.")
        several = isinstance(options.target, Iterable) and not isinstance(options.target, str)
        several = several and not (
            isinstance(options.target, tuple) and find(inputs, options.target)
        )
        for name in options.target if several else [options.target]:
            path: Path = ("y", str(name)) if several else ("y",)
            labels[path] = Binding((find_one(inputs, name, "target"),))
    weights = _own_leaves(layout, "weight")
    for path, name in split_weights(options.sample_weight)[1].items():
        weights[path] = Binding((find_one(inputs, name, "sample_weight"),))

    if options.columns is None:
        taken = {at for binding in (labels | weights).values() for at in binding.addresses}
        taken |= {at for name in options.unfed for at in find(inputs, name)}
        fed = [address for address in inputs if address not in taken]
    else:
        names = [options.columns] if isinstance(options.columns, str) else list(options.columns)
        exact = {address[1]: [address] for address in inputs if len(address) == 2}
        fed = [
            at for name in names for at in exact.get(str(name)) or _require(inputs, name, "columns")
        ]
        if len(set(fed)) < len(fed):
            raise DataError(f"columns has duplicate names: {listing(names)}. Name each once.")
    if not fed:
        raise DataError("x has no columns left to feed. Check columns and target.")
    groups: dict[Path, list[Path]] = {}
    for address in fed:
        groups.setdefault(address if options.by_column else inputs[address], []).append(address)
    features = {path: Binding(tuple(own), own != [path]) for path, own in groups.items()}
    return _checked(features | labels | weights)


def rebind(layout: Layout, schema: Schema, sample_weight: Any) -> Bindings:
    """The bindings that give a schema's fields from other data. Labels may be absent."""
    inputs = addresses_of(layout, "x")
    present = inputs | addresses_of(layout, "y")
    own_labels = bool(of_role(layout, "y"))
    targets = [field.origin for field in schema.of_role("y") if field.origin]
    labelled = own_labels or any(target in present for target in targets)
    if own_labels and not schema.of_role("y"):
        raise DataError("The encoding has no labels, so it cannot take y. Build a new feeder.")

    bindings: Bindings = {}
    for field in schema.of_role("x", "y") if labelled else schema.of_role("x"):
        path = field.path if own_labels or not field.origin else field.origin
        bindings[field.path] = _rebind_field(layout, field, path)
    lacking = [at for binding in bindings.values() for at in binding.addresses if at not in present]
    if lacking:
        raise DataError(
            f"The data lacks {', '.join(map(describe, lacking))}, which the encoding needs. "
            f"Columns and keys are matched by name; it has {', '.join(map(describe, present))}."
        )
    bindings |= _own_leaves(layout, "weight")
    for path, name in split_weights(sample_weight)[1].items():
        if labelled and (find(inputs, name) or not isinstance(name, IfPresent)):
            bindings[path] = Binding((find_one(inputs, name, "sample_weight"),))
    return _checked(bindings)


def _rebind_field(layout: Layout, field: Field, path: Path) -> Binding:
    frame = layout.get(path)
    if field.columns and (frame is not None or path[0] == "x"):
        return Binding(tuple((*path, name) for name in field.columns), matrix=True)
    return Binding((path,)) if frame is None else _whole_frame(path, frame)


def _own_leaves(layout: Layout, role: str) -> Bindings:
    frames = {path: layout[path] for path in of_role(layout, role)}
    return {at: Binding((at,)) if f is None else _whole_frame(at, f) for at, f in frames.items()}


def _whole_frame(path: Path, columns: list[str]) -> Binding:
    if not columns:
        raise DataError(f"{describe(path)} is a frame with no columns.")
    return Binding(tuple((*path, name) for name in columns), matrix=len(columns) > 1)


def _checked(bindings: Bindings) -> Bindings:
    labels = [path[1:] for path in of_role(bindings, "y")]
    for path in of_role(bindings, "weight"):
        if not labels:
            raise ValueError("sample_weight needs labels. Pass y or target.")
        if path[1:] and path[1:] not in labels:
            keys = [str(key) for label in labels for key in label]
            raise ValueError(
                f"{describe(path)} matches no key of y. {suggestion(str(path[-1]), keys)}"
            )
    return bindings
