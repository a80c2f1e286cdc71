import triton
import triton.language as tl


@triton.jit
def add(out: tl.tensor, x: tl.tensor, skip: tl.tensor, width: int, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    a = tl.load(x + at, mask=column < width)
    b = tl.load(skip + at)
    tl.store(out + at, a + b, mask=column < width)


@triton.jit
def layer_norm(out: tl.tensor, x: tl.tensor, width: int, epsilon: float, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + column, column < width
    row = tl.load(x + at, mask=inside, other=0.0)
    centred = tl.where(inside, row - tl.sum(row) / width, 0.0)
    variance = tl.sum(centred * centred) / width
    tl.store(out + at, centred / tl.sqrt(variance + epsilon), mask=inside)
