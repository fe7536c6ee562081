"""Check the arguments of `mix`, and what may be derived from one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from tffeed.core.errors import DataError
from tffeed.core.keys import flatten_roles
from tffeed.core.options import HOOK, Options
from tffeed.order.mix.shares import Shares
from tffeed.order.views import has_repeats
from tffeed.run.recipe import Recipe
from tffeed.stores.base import Access
from tffeed.stores.mix import MixStore

_TRAINING = ["sampler", "balance", "class_weight"]


def mixed(members: Sequence[Recipe], weights: Any, given: Mapping[str, Any]) -> Recipe:
    if not members:
        raise ValueError("mix needs at least one feeder.")
    for number, member in enumerate(members):
        _check_member(f"feeders[{number}]", member)
    store = MixStore(members)
    one_hot = {own.schema.one_hot for own in members if any(y.n_classes for y in own.labels)}
    if len(one_hot) > 1 and "one_hot" not in given:
        raise DataError("Some of these feeders give one-hot labels and others ids. Pass one_hot.")
    options = Options.parse({**given, "x": store})
    shares = None if weights is None else Shares(store.edges, _weights(weights, len(members)))
    return Recipe(store.under(options, given), options, shares=shares)


def _check_member(name: str, member: Recipe) -> None:
    member.store.require(Access.AGAIN, f"In a mix, {name}")
    member.require_items()
    if member.must_learn:
        raise ValueError(
            f"{name} has prepare, and has not learnt yet. Let one feeder learn(), and make the "
            "others with its with_data."
        )
    if member.sieves:
        raise ValueError(f"{name} is part of a stream, so its length is unknown. Mix its cache().")
    if member.n_items is None:
        raise ValueError(f"{name} is a stream without a length. Give it n_samples, or cache() it.")
    if member.shard.workers > 1:
        raise ValueError(f"{name} is a shard. Mix whole feeders, and shard the mix.")
    if member.shares:
        raise ValueError(
            f"{name} is a mix with weights, which this one would ignore. Put all the feeders in "
            "one mix, with the products of their weights."
        )
    options = member.options
    if used := options.in_use(HOOK) + [own for own in _TRAINING if getattr(options, own)]:
        raise ValueError(
            f"{name} has {used[0]}, but hooks, order and class weights are the mix's. Leave it out "
            f"there, and pass {used[0]} to mix."
        )


def _weights(weights: Any, count: int) -> tuple[float, ...]:
    listed = list(weights) if np.ndim(weights) == 1 else []
    valid = all(isinstance(own, Real) and 0 <= float(own) < math.inf for own in listed)
    if len(listed) != count or not valid or not any(listed):
        raise ValueError(
            f"weights needs one number for each of the {count} feeders, none negative and not "
            f"all 0, but is {weights!r}."
        )
    return tuple(map(float, listed))


def check_split(mix: Recipe, ordered: bool) -> None:
    """Refuse a split whose parts would share rows, or would hold different feeders."""
    mix.store.require(Access.BY_CHUNK, "A split")
    sources: dict[int, list[Any]] = {}
    for member in mix.holders:
        data = next(iter(flatten_roles(member.options.x).values()))
        sources.setdefault(id(data), []).append(member.positions)
    repeats = any(has_repeats(np.concatenate(own)) for own in sources.values())
    if ordered or mix.store.spacing or repeats:
        cause = "no order in time" if ordered else "windows or repeats, so parts would share rows"
        raise ValueError(f"This mix has {cause}. Split each feeder, and mix the parts.")


def stand_in(mix: Recipe, name: str = "with_data") -> Recipe:
    """The first feeder under the mix's options, if other data would fare the same in them all."""
    members = mix.holders
    first, options = members[0], mix.options
    if any(_way_in(own) != _way_in(first) for own in members):
        raise ValueError(
            f"The feeders of this mix read or encode their data in different ways. Call {name} "
            "on the one that the new data is like."
        )
    order = {own: getattr(options, own) for own in ("batch_size", "shuffle", "last_batch")}
    one_hot = mix.store.schema.one_hot
    amended = {} if one_hot == first.store.schema.one_hot else {"one_hot": one_hot}
    options = first.options.changed(order | options.handed_down(Options) | amended, ())
    store = first.store.under(options, amended)
    return replace(first, store=store, options=options, shard=mix.shard)


def _way_in(member: Recipe) -> tuple[Any, ...]:
    fields = [{**own.to_json(), "exact": None} for own in member.store.schema.of_role("x", "y")]
    return repr((fields, member.windowing)), member.options.read
