"""Writes the files beside it with NumPy, ml_dtypes, PyTorch and safetensors, so that Weft reads what they write."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile

import ml_dtypes
import numpy as np
import torch
from safetensors.torch import save_file

HERE = Path(__file__).parent
TYPES = {
    "boolean": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "c64": "complex64",
    "c128": "complex128",
}


def counting(name: str) -> np.ndarray:
    """0 to 5 in two rows; a complex number's imaginary part is the negative of its real part."""
    values = np.arange(6).reshape(2, 3)
    return (values - 1j * values if name.startswith("complex") else values).astype(getattr(ml_dtypes, name, name))


def write_unusual_members() -> None:
    """Members that are no plain arrays of Weft's types."""
    np.savez(
        HERE / "mixed.npz",
        x=np.array([1, 2], np.float32),
        again=counting("bfloat16").view("V2"),
        e5m2=np.array([0.5, -3, np.inf], ml_dtypes.float8_e5m2),
        labels=np.array(["cat", "dog"]),
        when=np.array(["2020-01-01"], "M8[D]"),
        note=np.array(None),
        table=np.array([(b"ab", 7), (b"c", 8)], [("name", "S2"), ("id", "<i4")]),
    )
    with ZipFile(HERE / "mixed.npz", "a") as archive:
        archive.writestr("about.json", '{"version": 1}')

    inner = [("flag", "?"), ("point", ">f8", (3,)), ("text", "U2")]
    kind = np.dtype([(("a title", "größe's"), "u1"), ("inner", inner, (2,)), ("last", "<f4")], align=True)
    records = np.zeros((2, 3), kind, order="F")
    records["größe's"] = records["last"] = counting("uint8")
    records["inner"]["point"] = np.arange(36).reshape(2, 3, 2, 3)
    np.save(HERE / "fields.npy", records)

    tensors = {}
    for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"):
        tensors[name] = torch.arange(256).to(torch.uint8).view(getattr(torch, f"float8_{name}"))
        tensors[f"{name}.wide"] = tensors[name].float()
    save_file(tensors, HERE / "float8.safetensors")


def main() -> None:
    arrays: dict[str, Any] = {key: counting(name) for key, name in TYPES.items()}
    swapped = {f"big.{key}": x.astype(x.dtype.newbyteorder(">")) for key, x in arrays.items() if key != "bf16"}
    others: dict[str, Any] = {
        "rank0": np.float32(7),
        "empty": np.zeros((0, 3), np.float32),
        "größe/层": np.ones(1, np.float32),
    }
    fortran = np.asfortranarray(np.arange(24, dtype=np.int32).reshape(2, 3, 4))
    np.savez(HERE / "stored.npz", fortran=fortran, **arrays, **swapped, **others)
    np.savez_compressed(HERE / "compressed.npz", fortran=fortran, **arrays, **swapped, **others)
    np.savez_compressed(HERE / "zeros.npz", zeros=np.zeros(33 << 20, np.uint8))
    for major in (1, 2, 3):
        with open(HERE / f"version{major}.npy", "wb") as file:
            np.lib.format.write_array(file, arrays["f32"], (major, 0))

    tensors = {key: torch.from_numpy(x) for key, x in arrays.items() if key not in ("bf16", "c128")}
    tensors["bf16"] = tensors["f32"].bfloat16()
    tensors |= {key: torch.tensor(x) for key, x in others.items()}
    save_file(tensors, HERE / "torch.safetensors", {"format": "pt"})
    torch.save({"x": tensors["f32"]}, HERE / "torch.pt")
    write_unusual_members()


if __name__ == "__main__":
    main()
