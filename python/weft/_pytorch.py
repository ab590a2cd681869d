"""A function of Weft's arrays as one of PyTorch's tensors."""

import functools
from collections.abc import Callable
from typing import Any

from . import _core
from ._core import Array
from ._creation import asarray, from_dlpack
from ._transforms import vjp
from ._trees import flatten, unflatten


def _array_of(tensor: Any) -> Array:
    return from_dlpack(tensor.detach().resolve_conj().resolve_neg())


@functools.cache
def _operation() -> Any:
    import torch

    def tensor_of(x: Array) -> Any:
        # A tensor is never read-only, and has no negative stride.
        return torch.from_dlpack(x if _core._suits_torch(x) else asarray(x, copy=True))

    class WeftFunction(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, f: Callable[[list[Array]], list[Array]], records: bool, *tensors: Any) -> Any:
            arrays = [_array_of(each) for each in tensors]
            context.places = [i for i, needs in enumerate(context.needs_input_grad[2:]) if needs and records]

            def of_varying(varying: list[Array]) -> list[Array]:
                chosen = dict(zip(context.places, varying))
                return f([chosen.get(i, each) for i, each in enumerate(arrays)])

            if context.places:
                outputs, context.pullback = vjp(of_varying, [arrays[i] for i in context.places])
            else:
                outputs = f(arrays)
            results = tuple(tensor_of(each) for each in outputs)
            context.mark_non_differentiable(*(y for y in results if not (y.is_floating_point() or y.is_complex())))
            context.save_for_backward(*tensors, *results)
            return results

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context: Any, *cotangents: Any) -> Any:
            # Asking for them has PyTorch check that nothing has written the memory that the pullback reads.
            gradients: list[Any] = [None] * (len(context.saved_tensors) - len(cotangents))
            for place, gradient in zip(context.places, context.pullback([_array_of(each) for each in cotangents])[0]):
                gradients[place] = tensor_of(gradient)
            return None, None, *gradients

    return WeftFunction


def torch_function(f: Callable[..., Any], /) -> Callable[..., Any]:
    """`f`, with PyTorch's tensors in place of arrays, as a step that PyTorch's gradients pass through.

    Arguments and results may be nested containers. Tensors and arrays share their memory. It has first derivatives.
    """

    @functools.wraps(f)
    def of_tensors(*args: Any, **kwargs: Any) -> Any:
        import torch

        tensors, form = flatten((args, kwargs), torch.Tensor)
        result_form = None

        def flat(arrays: list[Array]) -> list[Array]:
            nonlocal result_form
            positional, named = unflatten(form, arrays)
            outputs, result_form = flatten(f(*positional, **named))
            return outputs

        results = _operation().apply(flat, torch.is_grad_enabled(), *tensors)
        return unflatten(result_form, list(results))

    return of_tensors
