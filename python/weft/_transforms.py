"""Transformations of functions whose arguments and results are nested containers of arrays. They nest in any order."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from . import _core, errors
from ._core import Array
from ._core import _transforms as _flat
from ._trees import Form, arrays_like, constants_of, flatten, unflatten

Function = Callable[..., Any]


class _Flattened:
    """`f` on lists of arrays. After a call, `result` is the form of what it returned, as `read` finds it."""

    def __init__(self, f: Function, form: Form, read: Callable[[Any], tuple[list[Array], Form]] = flatten) -> None:
        self.f, self.form, self.read = f, form, read
        self.result: Form = None

    def __call__(self, arrays: list[Array]) -> list[Array]:
        args, kwargs = unflatten(self.form, arrays)
        outputs, self.result = self.read(self.f(*args, **kwargs))
        return outputs


def _variables(tree: Any, what: str) -> tuple[list[Array], Form]:
    """A number or an array of NumPy's would be handed back unchanged, where it would pass for a result."""
    arrays, form = flatten(tree)
    for value in constants_of(form):
        if isinstance(value, numbers.Number) or hasattr(value, "__array__"):
            raise errors.TypeError(f"{what} holds a {type(value).__name__}: make it an array with weft.asarray")
    return arrays, form


def _varying_result(tree: Any) -> tuple[list[Array], Form]:
    return _variables(tree, "the result")


def vjp(f: Function, /, *primals: Any) -> tuple[Any, Function]:
    """`f(*primals)`, and a function from a cotangent for that result to a gradient for each of `primals`."""
    inputs, form = _variables((primals, {}), "what is differentiated")
    flat = _Flattened(f, form)
    outputs, back = _flat.vjp(flat, inputs)

    def pullback(cotangent: Any) -> Any:
        return unflatten(form, back(arrays_like(flat.result, cotangent, "the cotangent")))[0]

    return unflatten(flat.result, outputs), pullback


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any], /) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative along `tangents`, in forward mode."""
    inputs, form = _variables((primals, {}), "what is differentiated")
    flat = _Flattened(f, form, _varying_result)
    outputs, slopes = _flat.jvp(flat, inputs, arrays_like(form, (tangents, {}), "the tangent"))
    return unflatten(flat.result, outputs), unflatten(flat.result, slopes)


def value_and_grad(f: Function, /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False) -> Function:
    """A function that gives the one real number that `f` gives, and its gradient for the arguments `argnums`.

    With `has_aux`, `f` returns that number and anything else, and the value is that pair.
    """
    places = [argnums] if isinstance(argnums, int) else list(argnums)

    @functools.wraps(f)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if len({range(len(args))[place] for place in places}) < len(places):
            raise errors.ValueError("argnums names an argument twice")

        def of_chosen(*chosen: Any) -> Any:
            merged = list(args)
            for place, each in zip(places, chosen):
                merged[place] = each
            result = f(*merged, **kwargs)
            loss = result[0] if has_aux else result
            if not isinstance(loss, Array) or not _core._is_of_kind(loss.dtype, "real floating"):
                raise errors.TypeError("a gradient is taken of an array of a real floating type")
            if loss.size != 1:
                raise errors.ShapeError(f"a gradient is taken of one number, not of the shape {loss.shape}")
            return result

        inputs, form = _variables(([args[place] for place in places], {}), "what is differentiated")
        flat = _Flattened(of_chosen, form)
        outputs, back = _flat.vjp(flat, inputs)
        gradients = unflatten(form, back([_core.ones_like(outputs[0])] + [None] * (len(outputs) - 1)))[0]
        return unflatten(flat.result, outputs), gradients[0] if isinstance(argnums, int) else tuple(gradients)

    return both


def grad(f: Function, /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False) -> Function:
    """As `value_and_grad`, but it gives the gradient alone, or with `has_aux` the gradient and the rest."""
    both = value_and_grad(f, argnums, has_aux=has_aux)

    @functools.wraps(f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def vmap(f: Function, /, in_axes: int | Sequence[int | None] = 0) -> Function:
    """`f` for each position along an axis of its arguments, as one program, with the results stacked along axis 0.

    `in_axes` is one axis for all, or for each positional argument an axis or None. Keyword arguments are shared.
    """

    @functools.wraps(f)
    def batched(*args: Any, **kwargs: Any) -> Any:
        each = [in_axes] * len(args) if isinstance(in_axes, int) else in_axes
        if len(each) != len(args):
            raise errors.ValueError(f"vmap has {len(each)} axes for {len(args)} arguments")
        axes: list[int | None] = []
        for axis, arg in zip([*each, None], [*args, kwargs]):
            axes += [axis] * len((flatten(arg) if axis is None else _variables(arg, "what is mapped"))[0])
        inputs, form = flatten((args, kwargs))
        flat = _Flattened(f, form, _varying_result)
        outputs = _flat.vmap(flat, axes)(inputs)
        return unflatten(flat.result, outputs)

    return batched


def compile(f: Function, /) -> Function:
    """`f`, recorded at its first call and replayed from then on.

    It is recorded again for other shapes, types or devices, and for another value of any argument that is no array.
    The last 64 recordings are kept.
    """

    @functools.lru_cache(maxsize=64)
    def recording(form: Form, arrays: bytes) -> tuple[Function, _Flattened]:
        flat = _Flattened(f, form)
        return _flat.compile(flat), flat

    @functools.wraps(f)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        inputs, form = flatten((args, kwargs))
        replay, flat = recording(form, _flat.describe(inputs))
        outputs = replay(inputs)
        return unflatten(flat.result, outputs)

    return compiled


def checkpoint(f: Function, /) -> Function:
    """`f`, whose intermediate results are computed again in the backward pass and not kept."""

    @functools.wraps(f)
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        inputs, form = flatten((args, kwargs))
        flat = _Flattened(f, form)
        outputs = _flat.checkpoint(flat)(inputs)
        return unflatten(flat.result, outputs)

    return forgetful


def custom_vjp(forward: Function, backward: Function, /) -> Function:
    """`forward`, with the derivative `backward(args, result, cotangent)`, which gives a gradient for each argument."""

    @functools.wraps(forward)
    def custom(*args: Any) -> Any:
        inputs, form = flatten((args, {}))
        flat = _Flattened(forward, form)

        def back(given: list[Array], results: list[Array], cotangents: list[Array]) -> list[Array]:
            result, cotangent = unflatten(flat.result, results), unflatten(flat.result, cotangents)
            return arrays_like(form, (backward(unflatten(form, given)[0], result, cotangent), {}), "the gradient")

        outputs = _flat.custom_vjp(flat, back)(inputs)
        return unflatten(flat.result, outputs)

    return custom


def scan(step: Function, carry: Any, xs: Any, /, *, reverse: bool = False) -> tuple[Any, Any]:
    """Runs `carry, y = step(carry, x)` along axis 0 of `xs`, and gives the last carry and every `y`, stacked.

    The step must do the same each time, since it is usually called once, to record it.
    """
    state, state_form = _variables(carry, "the carry")
    inputs, input_form = _variables(xs, "what is scanned")
    output_form: Form = None

    def flat(before: list[Array], slices: list[Array]) -> tuple[list[Array], list[Array]]:
        nonlocal output_form
        after, y = step(unflatten(state_form, before), unflatten(input_form, slices))
        outputs, output_form = _variables(y, "a step's output")
        return arrays_like(state_form, after, "the new carry"), outputs

    last, outputs = _flat.scan(flat, state, inputs, reverse)
    return unflatten(state_form, last), unflatten(output_form, outputs)
