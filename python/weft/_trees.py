"""Nested lists, tuples, dicts and dataclasses, as a list of their arrays and a form that holds all else."""

import dataclasses
from typing import Any

from ._core import Array
from ._core._trees import flatten as flatten
from ._core._trees import unflatten as unflatten

# None for an array. Else its type, and then the value of a constant, or the keys and the forms of a container's parts.
Form = tuple[Any, ...] | None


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
