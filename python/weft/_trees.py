"""Nested lists, tuples, dicts and dataclasses, as a list of their arrays and a form that holds all else."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from ._core import Array

# None for an array. Else its type, and then the value of a constant, or the keys and the forms of a container's parts.
Form = tuple[Any, ...] | None


def _form(tree: Any, arrays: list[Array]) -> Form:
    kind = type(tree)
    if kind is Array:
        arrays.append(tree)
        return None
    if isinstance(tree, list | tuple):
        return kind, None, tuple([_form(part, arrays) for part in tree])
    if isinstance(tree, dict):
        return kind, tuple(tree), tuple([_form(part, arrays) for part in tree.values()])
    if dataclasses.is_dataclass(kind):
        names = tuple(field.name for field in dataclasses.fields(tree))
        return kind, names, tuple([_form(getattr(tree, name), arrays) for name in names])
    # The text tells -0.0 from 0.0.
    return kind, (tree, repr(tree) if isinstance(tree, float | complex) else None)


def flatten(tree: Any) -> tuple[list[Array], Form]:
    arrays: list[Array] = []
    return arrays, _form(tree, arrays)


def _built(form: Form, leaves: Iterator[Any]) -> Any:
    if form is None:
        return next(leaves)
    if len(form) == 2:
        return form[1][0]
    kind, keys, forms = form
    parts = [_built(each, leaves) for each in forms]
    if keys is None:
        return kind._make(parts) if hasattr(kind, "_make") else kind(parts)
    tree = kind.__new__(kind)
    for key, part in zip(keys, parts):
        if isinstance(tree, dict):
            tree[key] = part
        else:
            object.__setattr__(tree, key, part)
    return tree


def unflatten(form: Form, leaves: Iterable[Any]) -> Any:
    return _built(form, iter(leaves))


def arrays_like(form: Form, tree: Any, what: str) -> list[Array]:
    """The arrays of `tree` at the places where `form` has them. A dict's keys may come in any order."""
    if form is None:
        if not isinstance(tree, Array):
            raise TypeError(f"{what} has a {type(tree).__name__} where an array is expected")
        return [tree]
    if len(form) == 2:
        return []
    kind, keys, forms = form
    if keys is None and isinstance(tree, list | tuple) and len(tree) == len(forms):
        parts = list(tree)
    elif keys is not None and isinstance(tree, dict) and tree.keys() == set(keys):
        parts = [tree[key] for key in keys]
    elif dataclasses.is_dataclass(kind) and type(tree) is kind:
        parts = [getattr(tree, key) for key in keys]
    else:
        raise TypeError(f"{what} must have a {kind.__name__} of {keys or len(forms)} where it has {tree!r}")
    return [array for each, part in zip(forms, parts) for array in arrays_like(each, part, what)]


def constants_of(form: Form) -> list[Any]:
    if form is None:
        return []
    return [form[1][0]] if len(form) == 2 else [value for each in form[2] for value in constants_of(each)]
