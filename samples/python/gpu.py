"""Lets Triton run without PyTorch, which it otherwise asks for the device, the stream and the tensors."""

import ctypes
import os
from typing import Any

import numpy as np
import triton
from triton.backends.amd import driver

os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # Triton 3.9 warns unless it is set.
hip = ctypes.CDLL(driver._get_path_to_hip_runtime_dylib())
TO_DEVICE, TO_HOST = 1, 2


def check(error: int) -> None:
    if error:
        raise RuntimeError(f"HIP error {error}")


class Driver(driver.HIPDriver):
    def __init__(self) -> None:
        self.utils, self.launcher_cls = driver.HIPUtils(), driver.HIPLauncher
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


class Tensor:
    """A NumPy array's copy on the GPU."""

    def __init__(self, array: Any, copy: bool = True) -> None:
        self.array, self.shape, self.dtype = array, array.shape, getattr(triton.language, array.dtype.name)
        self.pointer, self.size = ctypes.c_void_p(), ctypes.c_size_t(array.nbytes)
        check(hip.hipMalloc(ctypes.byref(self.pointer), self.size))
        if copy:
            check(hip.hipMemcpy(self.pointer, ctypes.c_void_p(array.ctypes.data), self.size, TO_DEVICE))

    @staticmethod
    def empty_like(other: "Tensor") -> "Tensor":
        return Tensor(other.array, copy=False)

    def numpy(self) -> Any:
        result = np.empty_like(self.array)
        check(hip.hipMemcpy(ctypes.c_void_p(result.ctypes.data), self.pointer, self.size, TO_HOST))
        return result

    def data_ptr(self) -> int:
        return self.pointer.value or 0

    def ptr_range(self) -> int:
        """As for PyTorch's tensors, Triton then uses buffer instructions below 2 GiB."""
        return self.size.value


triton.runtime.driver.set_active(Driver())
