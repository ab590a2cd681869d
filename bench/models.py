"""ResNet-18, attention, and decoding with GPT-2."""

import io
import warnings
from typing import Any

from harness import Call, data, import_torch, peer
from training import drawn


def fill(torch: Any, model: Any) -> Any:
    """With the README's parameters, and ready for inference."""
    arrays = {name: each for name, each in sorted(model.state_dict().items()) if each.is_floating_point()}
    for (name, tensor), array in zip(arrays.items(), drawn(*(each.shape for each in arrays.values())), strict=True):
        tensor.copy_(torch.tensor(array + (array.ndim == 1 and name.endswith(("weight", "var")))))
    torch.set_grad_enabled(False)
    warnings.simplefilter("ignore")  # of tracing, which is deprecated and still the quickest
    return model.eval()


def resnet18(torch: Any) -> Any:
    nn = torch.nn

    def add_convolution(to: Any, names: tuple[str, str], given: int, made: int, window: int, stride: int) -> None:
        to.add_module(names[0], nn.Conv2d(given, made, window, stride, window // 2, bias=False))
        to.add_module(names[1], nn.BatchNorm2d(made))

    def block(given: int, made: int) -> Any:
        own = nn.Module()
        add_convolution(own, ("conv1", "bn1"), given, made, 3, made // given)
        add_convolution(own, ("conv2", "bn2"), made, made, 3, 1)
        own.downsample = nn.Sequential()
        if given != made:
            add_convolution(own.downsample, ("0", "1"), given, made, 1, 2)
        own.forward = lambda x: (own.bn2(own.conv2(own.bn1(own.conv1(x)).relu())) + own.downsample(x)).relu()
        return own

    model = nn.Sequential()
    add_convolution(model, ("conv1", "bn1"), 3, 64, 7, 2)
    model.add_module("pool", nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 2, 1)))
    for stage, (given, made) in enumerate(((64, 64), (64, 128), (128, 256), (256, 512)), 1):
        model.add_module(f"layer{stage}", nn.Sequential(block(given, made), block(made, made)))
    model.add_module("mean", nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    model.add_module("fc", nn.Linear(512, 1000))
    return fill(torch, model)


@peer("resnet18", "torch")
def _() -> Call:
    torch = import_torch()
    image = torch.tensor(data(1, 1, 3, 224, 224))
    model = torch.jit.optimize_for_inference(torch.jit.trace(resnet18(torch), image))
    return lambda: model(image)


@peer("resnet18", "onnxruntime")
def _() -> Call:
    import onnxruntime

    torch, image, file = import_torch(), data(1, 1, 3, 224, 224), io.BytesIO()
    torch.onnx.export(resnet18(torch), torch.tensor(image), file, input_names=["image"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    return lambda: session.run(None, {"image": image})


@peer("attention", "torch")
def _() -> Call:
    torch = import_torch()
    operands = [torch.tensor(data(seed, 1, 8, 2048, 64), requires_grad=True) for seed in (1, 2, 3)]
    cotangent = torch.tensor(data(4, 1, 8, 2048, 64))
    attend = torch.nn.functional.scaled_dot_product_attention
    return lambda: torch.autograd.grad(attend(*operands, is_causal=True), operands, cotangent)


@peer("gpt2_token", "torch")
def _() -> Call:
    torch = import_torch()
    nn, functional, prompt = torch.nn, torch.nn.functional, 128
    model = nn.Module()
    model.wte, model.wpe, model.ln_f = nn.Embedding(50257, 768), nn.Embedding(1024, 768), nn.LayerNorm(768)
    model.h = nn.ModuleList(nn.TransformerEncoderLayer(768, 12, 3072) for _ in range(12))
    fill(torch, model)
    caches = torch.zeros(12, 2, 1, 12, prompt + 1, 64)
    tokens = torch.arange(prompt + 1) * 389

    def decode(start: int, end: int) -> Any:
        x = model.wte(tokens[start:end]) + model.wpe.weight[start:end]
        for block, cache in zip(model.h, caches, strict=True):
            heads = block.self_attn
            qkv = functional.linear(block.norm1(x), heads.in_proj_weight, heads.in_proj_bias)
            qkv = qkv.view(1, -1, 3, 12, 64).permute(2, 0, 3, 1, 4)
            cache[..., start:end, :] = qkv[1:]
            y = functional.scaled_dot_product_attention(qkv[0], *cache[..., :end, :], is_causal=start == 0)
            x = x + heads.out_proj(y.transpose(1, 2).reshape(-1, 768))
            x = x + block.linear2(functional.gelu(block.linear1(block.norm2(x)), approximate="tanh"))
        return functional.linear(model.ln_f(x[-1:]), model.wte.weight)

    decode(0, prompt)
    return lambda: decode(prompt, prompt + 1)
