"""Holds four Triton kernels against NumPy, at sizes that need their masks."""

import numpy as np
import triton
import triton.language as tl

from gpu import Tensor
from kernels import layer_norm


@triton.jit
def vector_add(out, x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def softmax(out, x, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, mask=column < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, powers / tl.sum(powers, axis=0), mask=column < width)


@triton.jit
def matmul(c, a, b, M, N, K, TILE: tl.constexpr):
    m = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    n = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, TILE):
        k = start + tl.arange(0, TILE)
        left = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0)
        right = tl.load(b + k[:, None] * N + n, mask=(k[:, None] < K) & (n < N), other=0)
        total += tl.dot(left, right)
    tl.store(c + m * N + n, total, mask=(m < M) & (n < N))


def compare(name, result, expected):
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-4, atol=1e-5, err_msg=name)
    print(name, "agrees")


random = np.random.default_rng(0)
x, y = random.standard_normal((2, 5, 781), np.float32)
out = Tensor(np.zeros_like(x))

vector_add[(triton.cdiv(x.size, 1024),)](out, Tensor(x), Tensor(y), x.size, 1024)
compare("add", out, x + y)

softmax[(5,)](out, Tensor(x), 781, 1024)
compare("softmax", out, np.exp(x) / np.exp(x).sum(1, keepdims=True))

layer_norm[(5,)](out, Tensor(x), 781, 1e-5, 1024)
compare("layer norm", out, (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5))

for dtype, tile in ((np.float16, 32), (np.float32, 16)):
    # Triton keeps only ten bits of a float32's mantissa in `tl.dot`.
    a, b = (random.standard_normal(shape).astype(np.float16).astype(dtype) for shape in ((40, 80), (80, 48)))
    c = Tensor(np.zeros((40, 48), np.float32))
    matmul[(triton.cdiv(40, tile), triton.cdiv(48, tile))](c, Tensor(a), Tensor(b), 40, 48, 80, tile)
    compare(f"matmul of {dtype.__name__}", c, a.astype(np.float32) @ b.astype(np.float32))
