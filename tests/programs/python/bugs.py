"""Triton kernels with one bug each. The argument names the bug."""

import sys
import threading

import numpy as np
import triton
import triton.language as tl

from gpu import Tensor


@triton.jit
def fetch(pointers):
    return tl.load(pointers)  # in a helper


@triton.jit
def copy(bias, stride, source, ROWS: tl.constexpr, target, count, BUG: tl.constexpr):
    at = (tl.program_id(0) + tl.program_id(1) * ROWS) * 2048 + tl.arange(0, 2048) * stride
    if BUG == "helper":
        values = fetch(source + at)
    else:
        values = tl.load(source + at, mask=at < count)
    if BUG == "store":
        tl.store(  # on several lines
            target + at,
            values,
        )
    else:
        tl.store(target + at, values, mask=at < count + (2048 if BUG == "mask" else 0))  # wrong mask


@triton.jit
def wait(flag):
    while tl.load(flag, volatile=True) == 0:
        pass


@triton.jit
def normalise(out, x, BLOCK: tl.constexpr):
    values = tl.load(x + tl.arange(0, BLOCK))
    scaled = values / tl.sum(values)  # makes the NaN
    tl.store(out + tl.arange(0, BLOCK), scaled)


def work(bug):
    if bug == "hang":
        flag = Tensor(np.zeros(1, np.int32))
        wait[(1,)](flag, num_warps=1)
        print("launched", flush=True)
        flag.numpy()  # waits for ever
    elif bug == "nan":
        zeros = Tensor(np.zeros(64, np.float32))
        normalise[(1,)](Tensor.empty_like(zeros), zeros, 64, num_warps=1)  # launches the NaN
        zeros.numpy()
    else:
        # 7,000 elements end in the middle of a page, and the last of the four programs goes on past that page.
        source, target = (Tensor(np.ones(7000, np.float32)) for _ in range(2))
        # Triton passes neither the `None` nor the 1.
        copy[(2, 2)](None, 1, source, 2, target, 7000, bug)  # launches the copy
        target.numpy()


worker = threading.Thread(target=work, args=sys.argv[1:])
worker.start()
worker.join()
