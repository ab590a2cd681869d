"""Layers, losses and optimizers, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weft as xp
from weft import nn


def on_host(tree):
    return {name: np.asarray(x, dtype=np.float64) for name, x in tree.items()}


def test_a_chain_takes_layers_and_functions(device):
    model = nn.chain(nn.dense(3, 4, nn.relu), xp.sin, nn.dense(4, 2, lambda x: 2 * x, bias=False))
    parameters, state = nn.setup(xp.Rng(1), model, device=device)
    x = xp.Rng(2).normal((5, 3), device=device)
    y, _ = nn.apply(model, x, parameters, state)
    p = on_host(parameters)
    assert sorted(p) == ["0.bias", "0.weight", "2.weight"]
    hidden = np.sin(np.maximum(np.asarray(x) @ p["0.weight"].T + p["0.bias"], 0))
    assert_allclose(y, 2 * hidden @ p["2.weight"].T, atol=1e-6)
    assert "relu" in repr(model) and model.parameter_count == 24


def test_initializers_move_the_generator_on():
    def own(rng, shape, dtype, device):
        return rng.normal(shape, dtype=dtype, device=device)

    for initializer in (own, nn.init.normal()):
        layer = nn.dense(2, 2, bias=False, init_weight=initializer)
        parameters, _ = nn.setup(xp.Rng(4), nn.chain(layer, layer))
        rng = xp.Rng(4)
        assert_array_equal(parameters["0.weight"], rng.normal((2, 2)))
        assert_array_equal(parameters["1.weight"], rng.normal((2, 2)))


def test_a_layer_of_ones_own_has_parameters_state_and_children(device):
    kept = []

    def forward(context, x):
        kept.append(context)
        if context.mode == "train":
            context.set_state("calls", context.state("calls") + 1)
        return context.parameter("gain") * context.apply("inner", x)

    layer = nn.Layer(
        "gated",
        forward,
        parameters={"gain": nn.Variable(2, nn.init.constant(3))},
        state={"calls": nn.Variable(())},
        children={"inner": nn.dense(2, 2, bias=False, init_weight=nn.init.constant(1))},
    )
    parameters, state = nn.setup(xp.Rng(0), layer, device=device)
    x = xp.asarray([[1.0, 4.0]], device=device)

    def loss(p):
        y, after = nn.apply(layer, x, p, state)
        return xp.sum(y), after

    gradient, after = xp.grad(loss, has_aux=True)(parameters)
    assert (gradient["gain"].tolist(), gradient["inner.weight"].tolist()) == ([5, 5], [[3, 12], [3, 12]])
    assert (after["calls"], nn.apply(layer, x, parameters, after, mode="test")[1]["calls"]) == (1, 1)
    with pytest.raises(ValueError, match="after the layer had returned"):
        kept[0].parameter("gain")


def test_a_cell_of_ones_own_runs_over_padded_sequences(device):
    def step(context, x, carry):
        return [context.parameter("decay") * carry[0] + x]

    cell = nn.Cell("leaky", step, features=1, carry={"hidden": nn.Variable(1)}, parameters={"decay": nn.Variable(1)})
    x, lengths = xp.ones((2, 3, 1), device=device), xp.asarray([3, 2])
    y, _ = nn.apply(nn.recurrence(cell), x, {"decay": xp.full(1, 0.5, device=device)}, lengths=lengths)
    assert y.tolist() == [[1.75], [1.5]]


def test_options_are_keywords(device):
    x = xp.reshape(xp.arange(5.0, device=device), (1, 1, 5))
    ones = xp.ones((1, 1, 3), device=device)
    assert nn.convolve(x, ones, stride=2, padding=1, padding_mode="wrap").tolist() == [[[5, 6, 7]]]
    assert nn.pool_max(x, 2, ceil_mode=True).tolist() == [[[1, 3, 4]]]
    values = xp.reshape(x, (1, 5, 1))
    assert_allclose(nn.attention(0 * values, values, values, causal=True)[0, :, 0], np.arange(5) / 2, atol=1e-6)
    losses = nn.cross_entropy(
        xp.zeros((2, 4), device=device), xp.asarray([1, 3], device=device), ignored_label=3, reduction="none"
    )
    assert_allclose(losses, [np.log(4), 0], rtol=1e-6)
    with pytest.raises(ValueError, match="'mean' 'sum' 'none'"):
        nn.mse_loss(x, x, reduction="average")


@pytest.mark.parametrize(
    ("layer", "given", "wanted"),
    [
        (
            nn.chain(nn.conv(2, 4, (3, 3), same=True), nn.batch_norm(4), nn.max_pool(2), nn.flatten()),
            (2, 2, 4, 4),
            (2, 16),
        ),
        (
            nn.chain(nn.conv_transpose(2, 4, 2, stride=2), nn.group_norm(2, 4), nn.upsample(2, mode="linear")),
            (1, 2, 3),
            (1, 4, 12),
        ),
        (
            nn.stacked([nn.lstm_cell(2, 3), nn.gru_cell(3, 4), nn.rnn_cell(4, 5)], return_sequence=True),
            (2, 6, 2),
            (2, 6, 5),
        ),
        (nn.transformer_block(4, 2, causal=True, rotary_base=100, activation=nn.gelu), (1, 3, 4), (1, 3, 4)),
        (
            nn.skip_connection(nn.parallel(nn.layer_norm(3), nn.dropout(0.5), merge=lambda ys: ys[0] * ys[1])),
            (2, 3),
            (2, 3),
        ),
    ],
)
def test_layers_give_their_shapes(layer, given, wanted):
    parameters, state = nn.setup(xp.Rng(0), layer, device="cpu")
    y, _ = nn.apply(layer, xp.Rng(1).normal(given, device="cpu"), parameters, state)
    assert y.shape == wanted and np.isfinite(y).all()


def test_a_compiled_step_follows_adam_and_its_schedule_and_is_saved(device, tmp_path):
    adam = nn.Adam(1, beta1=0.8)
    adam.set_schedule(lambda step: 0.1 / (1 + step))
    step = xp.compile(lambda p: adam.step(p, xp.grad(lambda q: xp.sum(q["w"] ** 2))(p)))
    parameters = {"w": xp.asarray([1.0, -2.0], device=device)}
    w, first, second = np.array([1.0, -2.0]), 0, 0
    for n in range(1, 6):
        parameters = step(parameters)
        first, second = 0.8 * first + 0.4 * w, 0.999 * second + 0.004 * w * w
        w = w - 0.1 / n * first / (1 - 0.8**n) / (np.sqrt(second / (1 - 0.999**n)) + 1e-8)
    assert_allclose(parameters["w"], w, rtol=1e-5)

    xp.save(tmp_path / "adam.safetensors", adam.state(), metadata={"run": "é"})
    again = nn.Adam(1, beta1=0.8)
    again.restore(xp.load_tree(tmp_path / "adam.safetensors", device=device))
    assert_allclose(again.state()["first_moment.w"], first, rtol=1e-5)
    assert xp.load_metadata(tmp_path / "adam.safetensors") == {"run": "é"}


def test_a_loader_gives_each_example_once_an_epoch():
    loader = nn.Loader({"x": xp.arange(10)}, 4, shuffle=True)
    epochs = [[each for batch in loader for each in batch["x"].tolist()] for _ in range(2)]
    assert epochs[0] != epochs[1] and sorted(epochs[0]) == sorted(epochs[1]) == list(range(10))
    assert (len(loader), loader.epoch) == (3, 2)
