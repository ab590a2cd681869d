"""The local names and the control flow of a function that is being traced. `_rewrite` makes its statements call these.

A condition that Python knows is decided at once. One that is a `Value` opens a *block*, which is traced once, and runs
on the device any number of times. A name that the block assigns, and that had a value before, is a variable of the
kernel meanwhile. Every other name is bound as Python binds it.
"""

import contextlib
import dataclasses
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from . import _builtins, _core, errors
from ._core import Value, _kernels
from ._trees import Form, flatten, unflatten

Block = Callable[[], None]
Names = tuple[str, ...]
NUMBERS = Value, numbers.Number
MOST_NUMBERS = 1024  # that leave a branch or a function


class _Left(BaseException):
    """The rest of the block, or of the function, is never reached."""


class _Break(BaseException):
    """Of a loop that is unrolled."""


class _Continue(BaseException):
    """Likewise."""


def _same_form(a: Form, b: Form) -> bool:
    """Lists and tuples count as alike, and whatever is no number must be the very same object."""
    if a is None or b is None or len(a) != len(b):
        return a is b
    if len(a) == 2:
        return a[1][0] is b[1][0]
    return a[1] == b[1] and len(a[2]) == len(b[2]) and all(map(_same_form, a[2], b[2]))


@dataclasses.dataclass
class _Variable:
    """Holds a number, or a container of them."""

    pool: Any
    places: range
    form: Form

    def leaves(self) -> list[Value]:
        return [self.pool.read(place) for place in self.places]

    def read(self) -> Any:
        return unflatten(self.form, self.leaves())

    def assign(self, name: str, value: Any) -> None:
        leaves, form = flatten(value, NUMBERS)
        if not _same_form(form, self.form):
            raise errors.TypeError(f"`{name}` changes on the device here, so it can get new numbers and nothing else")
        for place, leaf in zip(self.places, leaves):
            self.pool.assign(place, leaf)
            held = self.pool.read(place)
            if (needed := _core.where(held == held, held, leaf).dtype) != held.dtype:
                raise errors.TypeError(f"`{name}` is {held.dtype}, which cannot hold {needed}: convert one with astype")


class _Pool:
    """Variables that belong to the present block, for values that inner blocks will make."""

    def __init__(self, size: int = MOST_NUMBERS) -> None:
        self.variables, self.size, self.used = _kernels._Variables(size), size, 0

    def holding(self, value: Any) -> _Variable:
        leaves, form = flatten(value, NUMBERS)
        places = range(self.used, self.used + len(leaves))
        if places.stop > self.size:
            raise errors.Unsupported(f"more than {self.size} numbers leave a branch: use a private array")
        self.used = places.stop
        for place, leaf in zip(places, leaves):
            self.variables.assign(place, leaf)
        return _Variable(self.variables, places, form)


def _merged(condition: Value, first: Any, second: Any, what: str) -> Any:
    (left, form), (right, other) = flatten(first, NUMBERS), flatten(second, NUMBERS)
    if not _same_form(form, other):
        raise errors.TypeError(f"{what} must be alike in all but numbers, whichever way the device goes")
    return unflatten(form, [_core.where(condition, a, b) for a, b in zip(left, right)])


def _containers(value: Any) -> Iterator[Any]:
    if isinstance(value, list | dict | set) or hasattr(type(value), "__array_interface__"):
        yield value
    if isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _containers(part)


def _parts(container: Any) -> list[Any]:
    if isinstance(container, list | set):
        return list(container)
    return [*container, *container.values()] if isinstance(container, dict) else [container.tobytes()]


def _has_changed(container: Any, before: list[Any]) -> bool:
    now = _parts(container)
    return len(now) != len(before) or not all(a is b or (type(a) is bytes and a == b) for a, b in zip(now, before))


class Frame:
    callee = staticmethod(_builtins.callee)

    def __init__(self, arguments: dict[str, Any], is_kernel: bool) -> None:
        self.names, self.is_kernel = dict(arguments), is_kernel
        # For each open block, by their ids: containers that must not change, with what they held.
        self.watched: list[dict[int, tuple[Any, list[Any]]]] = [{}]
        self.loops: list[int | None] = []  # for an unrolled one, how many blocks were open at its start
        self.exits: _Pool | None = None  # of a function that may return early
        self.returns: list[tuple[_Variable, _Variable]] = []  # whether each was taken, and its value
        self.result: Any = None

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise UnboundLocalError(
                f"`{name}` may have no value here: give it one before the `if` or the loop that sets it"
            )
        value = self.names[name]
        return self.watch(value.read()) if isinstance(value, _Variable) else value

    def __setitem__(self, name: str, value: Any) -> None:
        held = self.names.get(name)
        if isinstance(held, _Variable):
            held.assign(name, value)
        else:
            self.names[name] = value

    def watch(self, value: Any) -> Any:
        for each in _containers(value):
            if id(each) not in self.watched[-1]:
                self.watched[-1][id(each)] = each, _parts(each)
        return value

    @contextlib.contextmanager
    def variables(self, changed: Names) -> Iterator[None]:
        fresh = [name for name in changed if name in self.names and not isinstance(self.names[name], _Variable)]
        for name in fresh:
            self.names[name] = _Pool(len(flatten(self.names[name], NUMBERS)[0])).holding(self.names[name])
        yield
        for name in fresh:
            self.names[name] = self.names[name].read()

    def trace(self, body: Callable[[], Any]) -> dict[str, Any] | None:
        """Runs it as a block. Gives the names that it has bound, which are then gone, or None if it never ends."""
        outer = set(self.names)
        self.watched.append({})
        self.watch(tuple(self.names.values()))
        reaches_end = False
        with contextlib.suppress(_Left):
            body()
            reaches_end = True
        for container, before in self.watched.pop().values():
            if _has_changed(container, before):
                raise errors.TypeError(
                    f"a {type(container).__name__} cannot change in place under a condition or a loop of the device's: "
                    "assign a new one to its name, or use a private array"
                )
        bound = {name: self.names.pop(name) for name in sorted(set(self.names) - outer)}
        return bound if reaches_end else None

    def if_(self, condition: Any, then: Block, otherwise: Block, changed: Names) -> None:
        if not isinstance(condition, Value):
            return then() if condition else otherwise()
        pool = _Pool()
        ends: list[dict[str, _Variable]] = []

        def branch(body: Block) -> None:
            if (bound := self.trace(body)) is not None:
                ends.append({name: pool.holding(value) for name, value in bound.items()})

        with self.variables(changed):
            _kernels._if(condition, lambda: branch(then), lambda: branch(otherwise))
        if not ends:
            raise _Left
        for name in (name for name in ends[0] if name in ends[-1]):
            values = [end[name].read() for end in ends]
            if len(ends) == 1:
                self.names[name] = values[0]
            elif _same_form(ends[0][name].form, ends[1][name].form):
                self.names[name] = _merged(condition, values[0], values[1], name)

    def choose(self, condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        if not isinstance(condition, Value):
            return first() if condition else second()
        pool = _Pool()
        ends: list[_Variable] = []

        def branch(make: Callable[[], Any]) -> None:
            self.trace(lambda: ends.append(pool.holding(make())))

        _kernels._if(condition, lambda: branch(first), lambda: branch(second))
        return _merged(condition, ends[0].read(), ends[1].read(), "the two sides of a choice")

    def and_(self, first: Any, second: Callable[[], Any]) -> Any:
        return self.choose(first, second, lambda: first)

    def or_(self, first: Any, second: Callable[[], Any]) -> Any:
        return self.choose(first, lambda: first, second)

    @staticmethod
    def not_(value: Any) -> Any:
        return _core.logical_not(value) if isinstance(value, Value) else not value

    def loop(self, start: Callable[[], None], changed: Names) -> None:
        returns = len(self.returns)
        self.loops.append(None)
        with self.variables(changed):
            start()
        self.loops.pop()
        for taken, _ in self.returns[returns:]:
            _kernels._if(taken.read(), _kernels._break, lambda: None)

    def while_(self, condition: Callable[[], Any], body: Block, changed: Names) -> None:
        self.loop(lambda: _kernels._while(condition, lambda: self.trace(body)), changed)

    def count(self, body: Callable[[Any], None], changed: Names, first: Any, stop: Any = None, step: Any = 1) -> None:
        bounds = (0, first, step) if stop is None else (first, stop, step)
        self.loop(lambda: _kernels._for(*bounds, lambda counter: self.trace(lambda: body(counter))), changed)

    def unroll(self, body: Callable[[Any], None], items: Iterable[Any]) -> None:
        self.loops.append(len(self.watched))
        try:
            with contextlib.suppress(_Break):
                for item in items:
                    with contextlib.suppress(_Continue):
                        body(item)
        finally:
            self.loops.pop()

    def jump(self, on_device: Callable[[], None], at_once: type[BaseException]) -> NoReturn:
        if self.loops[-1] is None:
            on_device()
            raise _Left
        if self.loops[-1] != len(self.watched):
            raise errors.Unsupported(
                "under a condition of the device's, only a `while` or a loop over `range` can be left"
            )
        raise at_once

    def break_(self) -> NoReturn:
        self.jump(_kernels._break, _Break)

    def continue_(self) -> NoReturn:
        self.jump(_kernels._continue, _Continue)

    def return_(self, value: Any) -> NoReturn:
        if self.is_kernel and value is not None:
            raise errors.TypeError("a kernel returns nothing: it stores its results")
        if self.is_kernel:
            _kernels._return()
        elif self.exits is None:
            self.result = value
        else:
            self.returns.append((self.exits.holding(True), self.exits.holding(value)))
            _kernels._break()
        raise _Left

    def run(self, body: Callable[["Frame"], None], returns_early: bool) -> Any:
        """A function that may return early is a loop of one round, which `return` breaks out of."""
        if self.is_kernel or not returns_early:
            with contextlib.suppress(_Left):
                body(self)
            return self.result

        def whole() -> None:
            body(self)
            self.return_(None)

        self.exits = _Pool()
        _kernels._for(0, 1, 1, lambda _: self.trace(whole))
        result = self.returns[-1][1].read()
        for taken, value in self.returns[:-1]:
            result = _merged(taken.read(), value.read(), result, "what a function returns")
        return result
