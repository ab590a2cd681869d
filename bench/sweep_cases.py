"""The cases of sweep.py: the sizes, layouts and types that a benchmark of round, dense f32 arrays would miss."""

from collections.abc import Iterator
from typing import NamedTuple


class Case(NamedTuple):
    """An operand is a shape, such as 30x7, perhaps with a layout after a colon. A dash stands for nothing."""

    operation: str
    type: str
    first: str
    second: str = "-"
    axes: str = "-"

    def __str__(self) -> str:
        parts = [self.operation, self.type, self.first, self.second, "-" if self.axes == "-" else f"axis {self.axes}"]
        return " ".join(part for part in parts if part != "-")


def sizes() -> Iterator[Case]:
    for size in map(str, (10, 1000, 30_011, 1_000_003, 10**7, 10**8)):
        yield Case("add", "f32", size, size)
        yield Case("exp", "f32", size)
        yield Case("sum", "f32", size, axes="0")
    for size in map(str, (1000, 100_003, 10**7)):
        yield Case("blend", "f32", size, size)
        for operation in ("max", "argmax", "var", "cumsum"):
            yield Case(operation, "f32", size, axes="0")
    for shape, axis in (("1000", "0"), ("100003", "0"), ("2000003", "0"), ("10007x100", "1"), ("300x3001", "0")):
        yield Case("sort", "f32", shape, axes=axis)
    yield Case("argsort", "f32", "300007", axes="0")
    yield Case("sort", "f64", "1000003", axes="0")
    yield Case("argsort", "f64", "10000x100", axes="1")
    yield Case("take", "f32", "1000003", "1000003:indices", "0")
    yield Case("take", "f32", "50000x100", "20011:indices", "0")


def short_last_axes() -> Iterator[Case]:
    for last in (1, 3, 7):
        rows = 2_100_000 // last
        shape = f"{rows}x{last}"
        yield Case("add", "f32", shape, str(last))
        yield Case("multiply", "f32", shape, f"{rows}x1")
        yield Case("sum", "f32", shape, axes="0")
        yield Case("sum", "f32", shape, axes="1")
        yield Case("softmax", "f32", shape, axes="1")
        yield Case("cumsum", "f32", shape, axes="1")
        yield Case("concat", "f32", shape, shape, "1")
        yield Case("copy", "f32", f"{shape}:transposed")
    yield Case("sum", "f32", "100003x50", axes="0")
    yield Case("copy", "f32", "3x700000:transposed")
    yield Case("copy", "f32", "100000x4x4:transposed")
    yield Case("argmax", "f32", "300000x7", axes="1")
    yield Case("cumsum", "f32", "700000x3", axes="0")


def layouts() -> Iterator[Case]:
    for shape in ("100x101", "1500x1501"):
        for layout in ("reversed", "stepped", "transposed"):
            yield Case("add", "f32", f"{shape}:{layout}", shape)
            yield Case("sum", "f32", f"{shape}:{layout}", axes="1")
        rows, columns = shape.split("x")
        yield Case("add", "f32", shape, columns)
        yield Case("add", "f32", shape, f"{rows}x1")
        yield Case("multiply", "f32", f"{rows}x1", columns)
        yield Case("softmax", "f32", shape, axes="0")


def three_axes() -> Iterator[Case]:
    shape = "150x170x190"
    for axis in "012":
        for operation in ("sum", "max", "argmax", "var", "cumsum"):
            yield Case(operation, "f32", shape, axes=axis)
    for axes in ("0x1", "0x2", "1x2"):
        yield Case("sum", "f32", shape, axes=axes)


def types() -> Iterator[Case]:
    size = "3000017"
    for type in ("u8", "i16", "i32", "i64", "f16", "f64", "c64", "c128"):
        yield Case("multiply", type, size, size)
        yield Case("sum", type, size, axes="0")
    for type in ("u8", "i32", "f16", "f32"):
        yield Case("less", type, size, size)
        yield Case("max", type, size, axes="0")
    for type in ("i32", "i64"):
        yield Case("floor_divide", type, size, size)
        yield Case("sort", type, "1000003", axes="0")
    for operation, type in (("exp", "f16"), ("exp", "f64"), ("exp", "c64"), ("sin", "f32"), ("sin", "f64")):
        yield Case(operation, type, size)
    for operation, type in (("abs", "c64"), ("to_f32", "u8"), ("to_f32", "f16")):
        yield Case(operation, type, size)


def products() -> Iterator[Case]:
    for first, second in (
        ("10x10", "10x10"),
        ("63x63", "63x63"),
        ("200x200", "200x200"),
        ("1001x1001", "1001x1001"),
        ("3001x3001", "3001"),
        ("3001", "3001x3001"),
        ("1000003", "1000003"),
        ("100000x64", "64x8"),
        ("8x1000", "1000x3000"),
        ("16x100000", "100000x16"),
        ("2000x8", "8x2000"),
        ("100000x3x3", "100000x3x3"),
        ("10000x8x8", "10000x8x8"),
        ("300x50x50", "300x50x50"),
        ("2000x32x32", "2000x32x1"),
        ("2000x16x16", "2000x16x16:transposed"),
        ("5000x1x64", "5000x64x1"),
        ("100000x7", "7"),
        ("2000x2000", "2000x2"),
        ("3000x1000", "1000x12"),
        ("64x256", "256x1024:transposed"),
        ("32x1024", "1024x1024"),
        ("20x50000:transposed", "50000x20"),
    ):
        yield Case("matmul", "f32", first, second)
    for type in ("f16", "f64", "c64", "i32"):
        yield Case("matmul", type, "300x300", "300x300")


def networks() -> Iterator[Case]:
    """The number of a convolution is its stride."""
    for images, weight, stride in (
        ("5x3x101x67", "13x3x3x3", "1"),
        ("1x37x29x31", "50x37x3x3", "1"),
        ("7x20x45x45", "24x20x5x5", "2"),
        ("3x100x19x19", "70x100x1x1", "1"),
        ("9x12x1001", "17x12x7", "1"),
        ("2x5x15x17x19", "6x5x3x3x3", "1"),
    ):
        yield Case("convolve", "f32", images, weight, stride)
        yield Case("convolve_gradient", "f32", images, weight, stride)
    for queries, keys in (("3x5x77x40", "3x5x77x40"), ("1x3x601x24", "1x3x333x24"), ("2x7x1x96", "2x7x1001x96")):
        yield Case("attention", "f32", queries, keys)
        yield Case("attention_gradient", "f32", queries, keys)


def transformations() -> Iterator[Case]:
    for rows, weight in (("13x7", "7x5"), ("301x77", "77x45"), ("20011x19", "19x3")):
        for operation in ("dense_gradient", "dense_jvp", "dense_per_example"):
            yield Case(operation, "f32", rows, weight)
    for shape in ("101x33", "3001x517"):
        yield Case("softmax_gradient", "f32", shape, shape, "1")
        yield Case("var_gradient", "f32", shape, axes="0")
        rows, columns = shape.split("x")
        yield Case("layer_norm", "f32", shape, columns)
        yield Case("layer_norm_gradient", "f32", shape, columns)
        yield Case("cross_entropy_gradient", "f32", shape, f"{rows}:indices", "1")


CASES = [
    *sizes(),
    *short_last_axes(),
    *layouts(),
    *three_axes(),
    *types(),
    *products(),
    *networks(),
    *transformations(),
]
