"""Lift functions of one row, and NumPy functions, into hooks."""

from collections.abc import Callable
from typing import Any

from tffeed.core.signatures import signature_of


class _Lifted:
    """Declares the same parameters as the function inside, so it gets the same arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"Expected a function, not {function!r}.")
        self._function = function
        self.__signature__ = signature_of(function)


class _PerRow(_Lifted):
    @property
    def row_function(self) -> Callable[..., Any]:
        return self._function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        from tffeed.out.tf.hooks.rows import map_rows

        return map_rows(self._function, arguments, keywords)


class _NumpyHook(_Lifted):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._trials: list[Any] = []

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        from tffeed.out.tf.hooks.numpy_hook import call_numpy

        return call_numpy(self._function, self._trials, arguments, keywords)


def per_row(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a hook from a function of one row. Rows run in parallel and keep their order.

    A padded row comes without its padding. If the function declares `seed`, each row gets a
    seed of its own.
    """
    return _PerRow(function)


def numpy_hook(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a hook from a NumPy function.

    The function is called once on the first batch, to learn the shapes and dtypes that it gives.
    After that it may run on several threads at once.
    """
    return _NumpyHook(function)
