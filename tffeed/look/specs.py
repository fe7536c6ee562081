"""The shapes and dtypes of a batch, after the hooks."""

from tffeed.core.keys import flatten_roles
from tffeed.encode.columns.dtypes import as_dtype
from tffeed.encode.outputs import Slot
from tffeed.run.request import Request


def final_slots(request: Request) -> list[Slot]:
    if not request.hooks:
        return [own._replace(shape=own.static_shape) for own in request.slots]
    from tffeed.out.tf.elements import elements

    dataset, _ = elements(request, lambda x, y, weight: (x,) if y is None else (x, y))
    specs = flatten_roles(*dataset.element_spec)
    return [Slot(path, as_dtype(own.dtype), tuple(own.shape[1:])) for path, own in specs.items()]
