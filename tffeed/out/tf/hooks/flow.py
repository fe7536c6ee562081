"""Read from a hook's traced graph what it does to the axes of one of its inputs."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import tensorflow as tf

from tffeed.out.tf.wire import Tensor

_ALL = 64  # More axes than any tensor has.


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


_BLIND = _ops("OnesLike Rank Shape ShapeN Size ZerosLike")
_RESHAPES = _ops("Cast CheckNumerics EnsureShape ExpandDims Identity Reshape Squeeze StopGradient")
_ELEMENTWISE = _ops(
    "Abs Add AddN AddV2 Ceil ClipByValue Cos Div DivNoNan Equal Exp Expm1 Floor FloorDiv FloorMod "
    "Greater GreaterEqual IsFinite IsNan Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr "
    "Maximum Minimum Mul Neg NotEqual Pow RealDiv Relu Round Rsqrt Select SelectV2 Sigmoid Sign "
    "Sin Softmax Sqrt Square Sub Tanh"
)
_REDUCTIONS = _ops("All Any ArgMax ArgMin Max Mean Min Prod Sum")
_RESIZES = _ops("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ScaleAndTranslate")
_PADS = _ops("MirrorPad Pad PadV2")
_IN_PLACE = _ELEMENTWISE | _RESHAPES | _RESIZES  # These leave a picture's parts where they are.


class Flow(NamedTuple):
    """How a tensor derives from an input."""

    known: int = _ALL  # The leading axes that could be followed.
    moved: frozenset[int] = frozenset()  # Those along which values were cut out or reordered.
    turned: frozenset[int] = frozenset()  # Of these, the ones that were mirrored or warped.
    shifted: frozenset[int] = frozenset()  # Those along which the whole was rolled or cropped.
    changed: bool = False  # Whether the values may be others.
    in_python: bool = False  # Whether they went through code that the graph does not show.

    def keeps(self, axis: int) -> bool:
        return axis < self.known and axis not in self.moved

    def up_to(self, axes: int) -> "Flow":
        return self._replace(known=min(self.known, axes), changed=True)

    def moving(self, axes: Iterable[int], turning: bool = False) -> "Flow":
        moved = frozenset(axis for axis in axes if axis < self.known)
        turned = self.turned | moved if turning else self.turned
        return self._replace(moved=self.moved | moved, turned=turned, changed=True)


def follow(source: Tensor, results: Sequence[Any]) -> list[Flow | None]:
    """For each result, how it derives from the source; None if it does not."""
    return _through(source.graph, [source], [Flow()], results)


def made_by_rows(results: list[Tensor], inputs: list[Tensor], function: Any) -> list[Tensor]:
    """The results of a loop over rows, marked so that `follow` reads the function instead."""
    marked: list[Tensor] = tf.identity_n(results)
    marked[0].op.tffeed_rows = inputs, function.graph
    return marked


def _through(
    graph: Any, inputs: Sequence[Tensor], given: Sequence[Flow | None], results: Sequence[Any]
) -> list[Flow | None]:
    flows = {tensor.name: flow for tensor, flow in zip(inputs, given, strict=False) if flow}
    for op in graph.get_operations():
        sources, body = getattr(op, "tffeed_rows", (op.inputs, None))
        before = [flows.get(tensor.name) for tensor in sources]
        if any(before) and op.type not in _BLIND:
            after = _by_rows(body, before) if body else _step(op, before)
            flows |= {t.name: flow for t, flow in zip(op.outputs, after, strict=False) if flow}
    return [flows.get(getattr(result, "name", "")) for result in results]


def _by_rows(body: Any, before: list[Flow | None]) -> list[Flow | None]:
    def in_batch(flow: Flow) -> Flow:
        moved, turned, shifted = (frozenset(axis + 1 for axis in axes) for axes in flow[1:4])
        return flow._replace(known=flow.known + 1, moved=moved, turned=turned, shifted=shifted)

    found: list[list[Flow | None]] = [[] for _ in body.outputs]
    for row, outer in zip(body.inputs, before, strict=False):
        for flows, inner in zip(found, follow(row, body.outputs) if outer else (), strict=False):
            flows += [outer, in_batch(inner)] if inner else []
    return list(map(_joined, found))


def _step(op: Any, before: list[Flow | None]) -> list[Flow | None]:
    if op.type == "IdentityN":
        return before
    if op.type.endswith("PartitionedCall"):
        return _called(op, "f", before)
    if op.type in ("If", "StatelessIf"):
        branches = (_called(op, name, before[1:]) for name in ("then_branch", "else_branch"))
        return list(map(_joined, zip(*branches, strict=True)))
    given = {place: flow for place, flow in enumerate(before) if flow}
    if after := _joined(_one(op, place, flow) for place, flow in given.items()):
        in_python = after.in_python or "PyFunc" in op.type
        after = after._replace(shifted=_shifted(op, given), in_python=in_python)
    return [after] * len(op.outputs)


def _called(op: Any, attribute: str, before: list[Flow | None]) -> list[Flow | None]:
    body = op.graph._get_function(op.get_attr(attribute).name).graph  # No public way leads there.
    return _through(body, body.inputs, before, body.outputs)


def _joined(flows: Iterable[Flow | None]) -> Flow | None:
    if not (found := [flow for flow in flows if flow]):
        return None
    known, *axes, changed, in_python = zip(*found, strict=True)
    moved, turned, shifted = (frozenset[int]().union(*own) for own in axes)
    return Flow(min(known), moved, turned, shifted, any(changed), any(in_python))


def _axes(op: Any, at: int, rank: int) -> list[int]:
    """Those that one of an op's inputs names, if that is a constant."""
    value = tf.get_static_value(op.inputs[at])
    return [] if value is None else [int(axis) % max(rank, 1) for axis in value.flat]


def _one(op: Any, place: int, flow: Flow) -> Flow | None:
    """The flow of an op's output from one of its inputs."""
    kind, shape = op.type, op.inputs[place].shape
    result = op.outputs[0].shape if op.outputs else tf.TensorShape(None)
    if shape.rank is None or result.rank is None:
        return flow if kind == "Identity" else flow.up_to(0)

    axes = partial(_axes, op, rank=shape.rank)
    if kind in _ELEMENTWISE:
        return flow.up_to(_ALL if shape.rank == result.rank else 0)
    if kind in _RESHAPES and not place:
        sizes = zip(shape.as_list(), result.as_list(), strict=False)
        same = len(list(takewhile(lambda pair: pair[0] == pair[1], sizes)))
        return flow if shape == result else flow.up_to(same)._replace(changed=flow.changed)
    if kind in _REDUCTIONS and axes(1):
        if 0 in axes(1):
            return None  # A statistic of the batch, which belongs to no row.
        keeps_axes = shape.rank == result.rank
        return flow.up_to(_ALL if keeps_axes else min(axes(1)))
    if kind in ("OneHot", "Pack"):
        return flow.up_to(op.get_attr("axis") % result.rank)
    if kind == "GatherV2" and place == 1:  # Looked up in a table.
        return flow.up_to(shape.rank if axes(2) == [0] else 0)
    if kind in ("ConcatV2", "GatherV2", "ReverseV2", "Roll") and axes(-1):
        flow = flow.moving(axes(-1), turning=kind == "ReverseV2")
        return flow.up_to(_ALL if shape.rank == result.rank else min(axes(-1)))
    if kind == "Transpose" and axes(1):
        swapped = [axis for axis, source in enumerate(axes(1)) if axis != source]
        return flow.moving(swapped).up_to(min(swapped, default=_ALL))
    if (kind in _RESIZES or kind.startswith("ImageProjective")) and not place:
        return flow.moving([1, 2], turning=kind not in _RESIZES)
    if kind in _PADS and not place and (widths := tf.get_static_value(op.inputs[1])) is not None:
        return flow.moving(axis for axis, own in enumerate(widths) if own.any())
    if kind == "StridedSlice" and not place:
        return _sliced(op, flow)
    return flow.up_to(0)


def _sliced(op: Any, flow: Flow) -> Flow:
    strides = tf.get_static_value(op.inputs[3])
    if strides is None:
        return flow.up_to(0)
    masks = [op.get_attr(f"{n}_mask") for n in ("begin", "end", "ellipsis", "new_axis")]
    axis, named = 0, len(strides) - 1 - masks[3].bit_count()
    for place, stride in enumerate(strides):
        from_start, to_end, ellipsis, new = (mask >> place & 1 for mask in masks)
        if new:
            return flow._replace(known=min(flow.known, axis))
        if op.get_attr("shrink_axis_mask") >> place & 1:
            return flow.moving([axis]).up_to(axis)
        if not (ellipsis or (from_start and to_end and stride == 1)):
            flow = flow.moving([axis], turning=stride < 0 < axis)
        axis += op.inputs[0].shape.rank - named if ellipsis else 1
    return flow


def _shifted(op: Any, given: dict[int, Flow]) -> frozenset[int]:
    """Only where that is sure. A blend of shifted copies, as in a blur, has not moved."""
    if op.type.startswith("Select") and 0 not in given:
        whole_rows = op.inputs[0].shape[1:].num_elements() == 1
        return frozenset[int]().union(*(flow.shifted for flow in given.values() if whole_rows))
    (place, flow), *others = given.items()
    if others:
        return frozenset()
    if op.type in _IN_PLACE or op.type == "ReverseV2":
        return flow.shifted
    if place or op.inputs[0].shape.rank is None:
        return frozenset()
    if op.type == "Roll":  # A second one may well undo the first.
        return flow.shifted ^ {a for a in _axes(op, 2, op.inputs[0].shape.rank) if a < flow.known}
    if op.type in ("CropAndResize", "Slice", "StridedSlice"):
        # A fixed crop may only undo a padding.
        fixed = tf.get_static_value(op.inputs[1]) is not None
        cut = (axis for axis in _cropped(op) if (flow.keeps(axis) if fixed else axis < flow.known))
        return flow.shifted.union(cut)
    return frozenset()


def _cropped(op: Any) -> list[int]:
    if op.type == "CropAndResize":
        return [1, 2] if tf.get_static_value(op.inputs[1]) is None else []
    old, new = op.inputs[0].shape, op.outputs[0].shape
    # The sizes of a Slice, where -1 takes all, or else the strides.
    last = tf.get_static_value(op.inputs[-1], partial=True)
    if old.rank != new.rank or (op.type == "StridedSlice" and (last is None or any(last != 1))):
        return []
    whole = [] if last is None else [axis for axis, size in enumerate(last) if size == -1]
    return [axis for axis in range(old.rank) if old[axis] != new[axis] and axis not in whole]
