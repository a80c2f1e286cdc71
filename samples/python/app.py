"""A residual block in Triton. It works on short batches, and faults on the long one: `add` lacks a mask."""

import numpy as np

from gpu import Tensor
from kernels import add, layer_norm

WIDTH, BLOCK = 768, 1024


def block(x: Tensor) -> Tensor:
    rows = x.shape[0]
    normal, out = Tensor.empty_like(x), Tensor.empty_like(x)
    layer_norm[(rows,)](normal, x, WIDTH, 1e-5, BLOCK)
    add[(rows,)](out, normal, x, WIDTH, BLOCK)
    return out


def main() -> None:
    random = np.random.default_rng(0)
    for rows in (4, 16, 2048):
        x = Tensor(random.random((rows, WIDTH), np.float32))
        out = block(x)
        print(f"{rows} rows: mean {out.numpy().mean():.3f}", flush=True)


main()
