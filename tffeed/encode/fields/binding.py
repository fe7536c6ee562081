"""Which columns of the data make up each leaf of a batch: `target`, `columns` and `by_column`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tffeed.convert.leaves import Layout
from tffeed.core.errors import DataError, listing, suggestion
from tffeed.core.keys import Address, KeyPath, describe, flatten, of_role
from tffeed.core.options import Options


class Binding(NamedTuple):
    addresses: tuple[Address, ...]
    matrix: bool = False
    merges: bool = False  # Whether it is a frame's column, to join the others once prepared.

    def keys(self, path: KeyPath) -> list[KeyPath]:
        """For each of a field's columns, the names that options may use for it."""
        return [(*(at[-1:] if at[1:] else ()), *reversed(path)) for at in self.addresses]


class IfPresent(str):
    """The name of a weight column that other data need not have."""


Bindings = dict[KeyPath, Binding]


def split_weights(sample_weight: Any) -> tuple[dict[KeyPath, Any], dict[KeyPath, Any]]:
    """The leaves of `sample_weight`: those that are data, and those that name a column."""
    leaves = {} if sample_weight is None else flatten(sample_weight, ("weight",))
    names = {path: leaf for path, leaf in leaves.items() if isinstance(leaf, str | int)}
    return {path: leaf for path, leaf in leaves.items() if path not in names}, names


def addresses_of(layout: Layout, role: str) -> dict[Address, KeyPath]:
    """Every address of a role, with the leaf that holds it."""
    leaves = of_role(layout, role)
    return {address: leaf for leaf in leaves for address in _addresses(leaf, layout[leaf])}


def _addresses(leaf: KeyPath, names: list[str | KeyPath] | None) -> list[Address]:
    if names is None:
        return [leaf]
    return [(*leaf, name) if isinstance(name, str) else leaf + name for name in names]


def find(addresses: Iterable[Address], name: Any) -> list[Address]:
    """What a name stands for: a key or column of x, or else a column of a frame inside it."""
    addresses, text = list(addresses), str(name)
    outer = [address for address in addresses if address[1:2] in ((text,), (name,))]
    return outer or [address for address in addresses if address[1:] and address[-1] == text]


def find_one(addresses: Mapping[Address, KeyPath], name: Any, option: str) -> Address:
    found = _require(addresses, name, option)
    if len(found) > 1:
        raise DataError(f"{option} must name one column, but {name!r} stands for {len(found)}.")
    return found[0]


def _require(addresses: Mapping[Address, KeyPath], name: Any, option: str) -> list[Address]:
    if found := find(addresses, name):
        return found
    names = [str(key) for address in addresses for key in address[1:]]
    hint = suggestion(str(name), names) if names else "Only a frame or a dict has names."
    if len(names) == 1 and set(names[0]) & set(";,|\t"):
        hint = f"Its one column is {names[0]!r}: read the file with its own separator (sep=)."
    elif any(own.startswith("Unnamed: ") for own in names[1:]):
        hint += " If the file has lines above its header, read it with skiprows=."
    raise DataError(f"{option} names {name!r}, which x does not have. {hint}")


def bind(layout: Layout, options: Options) -> Bindings:
    """The bindings that the options ask for."""
    inputs = addresses_of(layout, "x")
    labels = own_leaves(layout, "y")
    if (target := options.target) is not None:
        if labels:
            raise ValueError("y and target both give the labels. Pass one of them.")
        is_name = isinstance(target, str) or (isinstance(target, tuple) and find(inputs, target))
        several = isinstance(target, Iterable) and not is_name
        for name in target if several else [target]:
            path: KeyPath = ("y", str(name)) if several else ("y",)
            labels[path] = Binding((find_one(inputs, name, "target"),))
    weights = own_leaves(layout, "weight")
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
    groups: dict[KeyPath, list[Address]] = {}
    apart = options.by_column or options.prepare is not None  # Columns are prepared one by one.
    for address in fed:
        groups.setdefault(address if apart else inputs[address], []).append(address)
    features = {
        path: Binding(tuple(own), own != [path], not options.by_column and path not in layout)
        for path, own in groups.items()
    }
    return checked(features | labels | weights)


def own_leaves(layout: Layout, role: str) -> Bindings:
    frames = {path: layout[path] for path in of_role(layout, role)}
    return {at: Binding((at,)) if f is None else whole_frame(at, f) for at, f in frames.items()}


def whole_frame(path: KeyPath, columns: list[str | KeyPath]) -> Binding:
    if not columns:
        raise DataError(f"{describe(path)} is a frame with no columns.")
    return Binding(tuple(_addresses(path, columns)), matrix=len(columns) > 1)


def refuse_structs(bindings: Bindings) -> None:
    """Only a dict of columns has room for a struct's fields."""
    matrices = {path for path, binding in bindings.items() if binding.matrix}
    for address in (at for binding in bindings.values() for at in binding.addresses):
        for depth in range(1, len(address) - 1):
            if address[:depth] in matrices:
                raise DataError(
                    f"{describe(address[: depth + 1])} is a struct, which a matrix cannot hold. "
                    "Pass by_column=True to feed it as a dict, or choose columns=."
                )


def checked(bindings: Bindings) -> Bindings:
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
