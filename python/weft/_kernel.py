"""Kernels that are written in Python."""

import functools
import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from . import errors
from ._core import Array, _kernels
from ._frames import Frame
from ._rewrite import rewritten
from ._trees import Form, constants_of, flatten, unflatten

Shape = int | Sequence[int]


def _traced(f: Callable[..., Any], is_kernel: bool) -> Callable[..., Any]:
    body, returns_early = rewritten(f)
    signature = inspect.signature(f, follow_wrapped=False)

    @functools.wraps(f)
    def run(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return Frame(bound.arguments, is_kernel).run(body, returns_early)

    return run


def function(f: Callable[..., Any], /) -> Callable[..., Any]:
    """`f`, for a kernel or an ODE solver to call, with `if`, `while` and `for` as they are in a kernel."""
    return _traced(f, is_kernel=False)


class Kernel:
    """What `@weft.kernel` gives. `kernel(grid, *arguments)` has each work item of the grid run the function."""

    def __init__(self, f: Callable[..., None]) -> None:
        self._name, self._run = f.__name__, _traced(f, is_kernel=True)
        self._variant = functools.lru_cache(maxsize=64)(self._make)
        functools.update_wrapper(self, f)

    def _make(self, form: Form, are_arrays: tuple[bool, ...]) -> Any:
        run = self._run

        def body(refs: list[Any], values: list[Any]) -> None:
            run(*unflatten(form, [(refs if is_array else values).pop(0) for is_array in are_arrays]))

        return _kernels._Kernel(self._name, body)

    def _sorted(self, arguments: tuple[Any, ...]) -> tuple[Any, list[Array], list[Any]]:
        leaves, form = flatten(arguments, (Array, int, float, numbers.Number))
        are_arrays = tuple([type(each) is Array for each in leaves])
        try:
            variant = self._variant(form, are_arrays)
        except TypeError:
            kinds = ", ".join(type(each).__name__ for each in constants_of(form) if each.__hash__ is None)
            raise errors.TypeError(
                f"a kernel takes arrays of Weft's, numbers, and hashable constants, not {kinds}"
            ) from None
        return variant, [x for x in leaves if type(x) is Array], [x for x in leaves if type(x) is not Array]

    def __call__(self, grid: Shape, /, *arguments: Any, group: Shape = ()) -> None:
        """Queues a launch on the arrays' device. Without the shape of a `group`, Weft chooses one."""
        variant, arrays, others = self._sorted(arguments)
        variant.launch(grid, group, arrays, others)

    def source(self, target: str, grid: Shape, /, *arguments: Any, group: Shape = ()) -> str:
        """What that launch would give the compiler of a device, or of a target such as 'cuda:sm_90'."""
        variant, arrays, others = self._sorted(arguments)
        return variant.source(target, grid, group, arrays, others)


def kernel(f: Callable[..., None], /) -> Kernel:
    """Makes a kernel of a function, whose `if`, `while` and `for` then run on the device.

    It gets a `Ref` for each array and a `Value` for each number. It is traced once for each combination of types and
    layouts, so what it captures is fixed then.
    """
    return Kernel(f)
