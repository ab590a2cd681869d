"""Writes layers.safetensors beside it: what PyTorch gives for image layers, transformers and losses.

With the folder of scripts/fetch-models as its argument it also writes models.safetensors: the logits that transformers
gives for GPT-2, and timm for ResNet-18.
"""

import sys
from pathlib import Path

import torch
from generate import of_functions, prefixed, with_gradients
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional


def layer(module, *shape, run=None, **others):
    """The loss is the sum of y times "cotangent"."""
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.4)
    x = torch.randn(shape).requires_grad_()
    y = run(module, x) if run else module(x)
    cotangent = torch.randn(y.shape)
    case = with_gradients(module, (y * cotangent).sum(), x=x, y=y, cotangent=cotangent, **others)
    return case | {"x_gradient": x.grad}


def transformers():
    plain = {"dropout": 0, "batch_first": True}
    source, later = torch.randn(2, 5, 8), torch.ones(3, 3).triu(1).bool()
    counts = torch.arange(5) < torch.tensor([[5], [2]])
    return {
        "heads": layer(
            nn.MultiheadAttention(8, 2, **plain),
            *(2, 3, 8),
            run=lambda m, x: m(x, source, source, key_padding_mask=~counts)[0],
            source=source,
            mask=counts[:, None, None],
        ),
        "encoder": layer(nn.TransformerEncoderLayer(8, 2, 6, **plain), 2, 3, 8),
        "causal_encoder": layer(
            nn.TransformerEncoderLayer(8, 4, 6, activation="gelu", norm_first=True, bias=False, **plain),
            *(2, 3, 8),
            run=lambda m, x: m(x, later),
        ),
        "decoder": layer(
            nn.TransformerDecoderLayer(8, 2, 6, **plain),
            *(2, 3, 8),
            run=lambda m, x: m(x, source, later, memory_key_padding_mask=~counts),
            source=source,
            mask=counts[:, None, None],
        ),
    }


def losses():
    labels, targets, weights = torch.tensor([2, 0, 3, 3, 1]), torch.randn(5, 4).softmax(1), torch.rand(4) + 0.5
    functions = {
        "squares": lambda z: functional.mse_loss(z, targets, reduction="none"),
        "absolute": lambda z: functional.l1_loss(z, targets, reduction="sum"),
        "huber": lambda z: functional.huber_loss(z, targets, delta=2.0),
        "binary": lambda z: functional.binary_cross_entropy_with_logits(z, targets, None, None, None, "none", weights),
        "weighted": lambda z: functional.cross_entropy(z, labels, weights, ignore_index=1, label_smoothing=0.1),
        "each": lambda z: functional.cross_entropy(z, labels, weights, ignore_index=1, reduction="none"),
        "probabilities": lambda z: functional.cross_entropy(z, targets, weights, label_smoothing=0.2),
        "gelu_tanh": lambda z: functional.gelu(z, approximate="tanh"),
    }
    given = {"given_labels": labels, "targets": targets, "weights": weights}
    return of_functions(3 * torch.randn(5, 4), functions, 1) | given


def layers():
    image = (2, 4, 7, 5)
    return transformers() | {
        "same": layer(nn.Conv2d(4, 3, (4, 3), padding="same", dilation=(1, 2)), *image),
        "reflect": layer(nn.Conv2d(4, 2, 3, 2, (2, 1), padding_mode="reflect"), *image),
        "circular": layer(nn.Conv1d(2, 3, 3, padding=2, padding_mode="circular"), 2, 2, 5),
        "transposed": layer(nn.ConvTranspose2d(4, 2, 3, (3, 2), 1, (2, 1), 2, dilation=2), *image),
        "max_pool": layer(nn.MaxPool2d((3, 2), 2, 1, (2, 1), ceil_mode=True), *image),
        "max_pool_3d": layer(nn.MaxPool3d((2, 3, 2), 1), 1, 2, 3, 4, 3),
        "mean_pool": layer(nn.AvgPool2d((4, 2), 2, (1, 0), ceil_mode=True), *image),
        "mean_pool_inside": layer(nn.AvgPool2d((4, 3), 2, 1, ceil_mode=True, count_include_pad=False), *image),
        "adaptive_max_pool": layer(nn.AdaptiveMaxPool2d((3, 7)), *image),
        "adaptive_mean_pool": layer(nn.AdaptiveAvgPool2d((4, 3)), *image),
        "nearest": layer(nn.Upsample(scale_factor=(2, 3)), 1, 2, 3, 2),
        "bilinear": layer(nn.Upsample(scale_factor=2, mode="bilinear"), 1, 2, 3, 2),
        "corners": layer(nn.Upsample((4, 8), mode="bilinear", align_corners=True), *image),
        "shrunk": layer(nn.Upsample((3, 4)), *image),
        "pixel_shuffle": layer(nn.PixelShuffle(2), 1, 8, 3, 2),
        "batch_norm": layer(nn.BatchNorm1d(3, 1e-3, 0.3), 5, 3),
        "group_norm": layer(nn.GroupNorm(2, 4), *image),
        "instance_norm": layer(nn.InstanceNorm2d(4), *image),
        "rms_norm": layer(nn.RMSNorm(5, 1e-6), 3, 5),
        "losses": losses(),
    }


@torch.no_grad()
def models(folder):
    import timm
    from transformers import GPT2Config, GPT2LMHeadModel

    gpt2 = GPT2LMHeadModel(GPT2Config()).eval()
    assert not gpt2.transformer.load_state_dict(load_file(folder / "gpt2/model.safetensors"), strict=False).missing_keys
    tokens = torch.tensor([[464, 3139, 286, 4881, 318, 6342, 11, 290, 262, 3139, 286, 8031, 318]])
    resnet = timm.create_model("resnet18").eval()
    resnet.load_state_dict(load_file(folder / "resnet18/model.safetensors"))
    image = ((torch.arange(3 * 224 * 224) % 1009) ** 2 % 1009 / 504.5 - 1).reshape(1, 3, 224, 224)
    return {
        "gpt2": {"tokens": tokens, "logits": gpt2(tokens).logits[..., ::251]},
        "resnet18": {"logits": resnet(image)},
    }


def write(file, cases):
    tensors = {name: tensor for case, content in cases.items() for name, tensor in prefixed(case, content).items()}
    dense = {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}
    save_file(dense, Path(__file__).with_name(file), {"torch": torch.__version__})


if __name__ == "__main__":
    torch.manual_seed(1)
    write("layers.safetensors", layers())
    if len(sys.argv) > 1:
        write("models.safetensors", models(Path(sys.argv[1])))
