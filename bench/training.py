"""Training steps, gradients of each example, and a decoder that attends to a memory."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from harness import PEERS, Call, data, import_torch, peer, uniform

RATE = 1e-3


def drawn(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    """The README's parameters."""
    scales = [0.1 if len(shape) == 1 else (3 / math.prod(shape[1:])) ** 0.5 for shape in shapes]
    return [data(10 + k, *shape) * np.float32(scales[k]) for k, shape in enumerate(shapes)]


class Perceptron:
    """Dense layers. With one output it fits numbers, and with more it tells classes apart."""

    def __init__(self, rows: int, widths: list[int], activation: str) -> None:
        self.rows, self.widths, self.activation = rows, widths, activation

    def parameters(self) -> list[np.ndarray]:
        layers = zip(self.widths, self.widths[1:], strict=False)
        return drawn(*(shape for before, after in layers for shape in ((after,), (after, before))))

    def examples(self) -> list[np.ndarray]:
        classes = self.widths[-1]
        y = data(2, self.rows, 1) if classes == 1 else (uniform(2, self.rows) * classes).astype(np.int64)
        return [data(1, self.rows, self.widths[0]), y]

    def output(self, functions: Any, dense: Callable[..., Any], parameters: list[Any], x: Any) -> Any:
        for k in range(0, len(parameters), 2):
            x = dense(getattr(functions, self.activation)(x) if k else x, parameters[k + 1], parameters[k])
        return x

    def torch_loss(self, parameters: list[Any], x: Any, y: Any) -> Any:
        from torch.nn import functional

        out = self.output(functional, functional.linear, parameters, x)
        return functional.mse_loss(out, y) if self.widths[-1] == 1 else functional.cross_entropy(out, y)

    def jax_loss(self, parameters: list[Any], x: Any, y: Any) -> Any:
        from jax import nn

        out = self.output(nn, lambda x, w, b: x @ w.T + b, parameters, x)
        if self.widths[-1] == 1:
            return ((out - y) ** 2).mean()
        return -(nn.one_hot(y, self.widths[-1]) * nn.log_softmax(out)).sum(-1).mean()


class LeNet(Perceptron):
    """Two convolutions, each with relu and pooling, before the dense layers."""

    def __init__(self) -> None:
        super().__init__(64, [400, 120, 84, 10], "relu")

    def parameters(self) -> list[np.ndarray]:
        return drawn((6,), (6, 1, 5, 5), (16,), (16, 6, 5, 5), *(p.shape for p in super().parameters()))

    def examples(self) -> list[np.ndarray]:
        return [data(1, self.rows, 1, 28, 28), super().examples()[1]]

    def torch_loss(self, parameters: list[Any], x: Any, y: Any) -> Any:
        from torch import channels_last
        from torch.nn import functional

        for k, padding in ((0, 2), (2, 0)):
            weight = parameters[k + 1].to(memory_format=channels_last)
            x = functional.max_pool2d(functional.conv2d(x, weight, parameters[k], padding=padding), 2).relu()
        return super().torch_loss(parameters[4:], x.flatten(1), y)

    def jax_loss(self, parameters: list[Any], x: Any, y: Any) -> Any:
        from jax import lax, nn

        x = x.transpose(0, 2, 3, 1)
        for k, padding in ((0, "SAME"), (2, "VALID")):
            x = lax.conv_general_dilated(x, parameters[k + 1], (1, 1), padding, None, None, ("NHWC", "OIHW", "NHWC"))
            half = x.shape[1] // 2
            x = nn.relu(x.reshape(self.rows, half, 2, half, 2, -1).max((2, 4)) + parameters[k])
        return super().jax_loss(parameters[4:], x.transpose(0, 3, 1, 2).reshape(self.rows, -1), y)


def started_torch() -> Any:
    torch = import_torch()
    torch.set_flush_denormal(True)
    return torch


def with_early_losses(step: Call) -> Call:
    """Later losses depend on how many steps were timed, so the first four are what is compared."""
    early = np.array([step().item() for _ in range(4)])
    return lambda: (step(), early)[1]


def torch_steps(net: Perceptron) -> Call:
    torch = started_torch()
    parameters = [torch.tensor(p, requires_grad=True) for p in net.parameters()]
    examples = [torch.tensor(each) for each in net.examples()]
    optimizer = torch.optim.Adam(parameters, RATE, fused=True)

    def step() -> Any:
        optimizer.zero_grad()
        loss = net.torch_loss(parameters, *examples)
        loss.backward()
        optimizer.step()
        return loss

    return with_early_losses(step)


def jax_steps(net: Perceptron) -> Call:
    import jax

    def adam(t: Any, g: Any, p: Any, m: Any, v: Any) -> tuple[Any, Any, Any]:
        m, v = m + 0.1 * (g - m), v + 0.001 * (g * g - v)
        return p - RATE / (1 - 0.9**t) * m / ((v / (1 - 0.999**t)) ** 0.5 + 1e-8), m, v

    @partial(jax.jit, donate_argnums=(0, 1))
    def advance(t: Any, slots: list[Any], x: Any, y: Any) -> tuple[Any, list[Any], Any]:
        loss, gradients = jax.value_and_grad(net.jax_loss)([slot[0] for slot in slots], x, y)
        return t + 1, [adam(t, g, *slot) for g, slot in zip(gradients, slots, strict=True)], loss

    state = jax.tree.map(jax.numpy.array, [np.float32(1), [(p, p * 0, p * 0) for p in net.parameters()]])
    examples = jax.device_put(net.examples())

    def step() -> Any:
        *state[:], loss = advance(*state, *examples)
        return loss.block_until_ready()

    return with_early_losses(step)


for workload, perceptron in (
    ("mlp_step", Perceptron(128, [784, 128, 10], "relu")),
    ("tiny_step", Perceptron(64, [2, 32, 32, 1], "tanh")),
    ("lenet_step", LeNet()),
):
    peer(workload, "torch")(partial(torch_steps, perceptron))
    peer(workload, "jax")(partial(jax_steps, perceptron))


def jitted(f: Callable[..., Any], *arguments: Any) -> Call:
    """Each call writes over the results of the last, which is JAX's quickest way."""
    import jax

    given = jax.device_put(arguments)
    reusing = jax.jit(lambda _, given: f(*given), donate_argnums=0, keep_unused=True)
    last = [jax.jit(f)(*given)]

    def call() -> Any:
        last[0] = jax.block_until_ready(reusing(last[0], given))
        return last[0]

    return call


CLASSIFIER = Perceptron(256, [32, 64, 10], "tanh")


@peer("per_example", "torch")
def _() -> Call:
    torch = started_torch()
    gradients = torch.func.vmap(torch.func.grad(CLASSIFIER.torch_loss), (None, 0, 0))
    parameters = [torch.tensor(p) for p in CLASSIFIER.parameters()]
    return partial(gradients, parameters, *map(torch.tensor, CLASSIFIER.examples()))


@peer("per_example", "jax")
def _() -> Call:
    import jax

    gradients = jax.vmap(jax.grad(CLASSIFIER.jax_loss), (None, 0, 0))
    return jitted(gradients, CLASSIFIER.parameters(), *CLASSIFIER.examples())


def decoder_parameters() -> list[np.ndarray]:
    """The bias, the memory, and the weights of the context, the state and the input."""
    bias, *weights = drawn((32,), (32, 32), (32, 32), (32, 32))
    return [bias, data(2, 16, 20, 32), *weights]


def decoder_step(softmax: Any, tanh: Any, parameters: list[Any], h: Any, projected: Any) -> Any:
    _, memory, of_context, of_state, _ = parameters
    weights = softmax((memory @ h[:, :, None])[:, :, 0] / 32**0.5, -1)
    return tanh(projected + (weights[:, None] @ memory)[:, 0] @ of_context.T + h @ of_state.T)


@peer("decoder", "torch")
def _() -> Call:
    torch = started_torch()
    parameters = [torch.tensor(p, requires_grad=True) for p in decoder_parameters()]
    x = torch.tensor(data(1, 100, 16, 32))

    def call() -> Any:
        states = [torch.zeros(16, 32)]
        for projected in x @ parameters[-1].T + parameters[0]:
            states.append(decoder_step(torch.softmax, torch.tanh, parameters, states[-1], projected))
        return torch.autograd.grad(torch.stack(states[1:]).square().mean(), parameters)

    return call


@peer("decoder", "jax")
def _() -> Call:
    import jax

    def loss(parameters: list[Any], x: Any) -> Any:
        def step(h: Any, projected: Any) -> tuple[Any, Any]:
            h = decoder_step(jax.nn.softmax, jax.numpy.tanh, parameters, h, projected)
            return h, h

        states = jax.lax.scan(step, jax.numpy.zeros((16, 32)), x @ parameters[-1].T + parameters[0])[1]
        return (states**2).mean()

    return jitted(jax.grad(loss), decoder_parameters(), data(1, 100, 16, 32))


# The older JAX is often the faster on a CPU.
for workload in ("mlp_step", "tiny_step", "lenet_step", "per_example", "decoder"):
    peer(workload, "jax_older")(PEERS[workload]["jax"])
