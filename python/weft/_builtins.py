"""What Python's built-in functions, and those of `math`, do with the numbers of a kernel."""

import functools
import math
from collections.abc import Callable
from typing import Any

from . import _core
from ._core import DType, Value, _kernels
from ._trees import flatten


def _folding(combine: Callable[[Any, Any], Value]) -> Callable[..., Value]:
    return lambda *given: functools.reduce(combine, given if len(given) > 1 else given[0])


def _integer(x: Value) -> Value:
    return x if _core._is_of_kind(x.dtype, "integral") else x.astype(DType.int32)


def _print(*given: Any, sep: str = " ") -> None:
    parts = [None if isinstance(each, Value) else str(each) for each in given]
    spaced = [text for part in parts for text in (sep, part)][1:]
    form = "".join("{}" if text is None else text.replace("{", "{{").replace("}", "}}") for text in spaced)
    _kernels._print(form, [each for each in given if isinstance(each, Value)])


_TRACED: dict[Any, Callable[..., Any]] = {
    **{
        getattr(math, name): getattr(_core, name)
        for name in dir(math)
        if name[0] != "_" and callable(getattr(_core, name, None))
    },
    math.fabs: _core.abs,
    math.pow: lambda x, y: _core.pow(x * 1.0, y * 1.0),
    math.floor: lambda x: _integer(_core.floor(x)),
    math.ceil: lambda x: _integer(_core.ceil(x)),
    math.trunc: _integer,
    min: _folding(_core.minimum),
    max: _folding(_core.maximum),
    round: lambda x: _integer(_core.round(x)),
    int: _integer,
    float: lambda x: x * 1.0,
    bool: lambda x: x != 0,
}
del _TRACED[math.prod], _TRACED[math.remainder]  # Weft's mean something else
_BY_IDENTITY = {id(plain): traced for plain, traced in _TRACED.items()}


def callee(f: Any) -> Any:
    """What a call of `f` in a kernel calls."""
    if f is print:
        return _print
    if (traced := _BY_IDENTITY.get(id(f))) is None:
        return f
    return lambda *args, **kwargs: (traced if flatten(args, Value)[0] else f)(*args, **kwargs)
