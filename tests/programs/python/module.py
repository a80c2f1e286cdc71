"""Usage: module.py RUNTIME CODE_OBJECT. Launches `scale` past the end of its buffer, as a library would."""

import ctypes
import sys

hip = ctypes.CDLL(sys.argv[1])
module, kernel, data = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()


def run(blocks):
    values = [data, ctypes.c_float(1.5), ctypes.c_int(blocks * 64)]
    arguments = (ctypes.c_void_p * 3)(*map(ctypes.addressof, values))
    hip.hipModuleLaunchKernel(kernel, blocks, 1, 1, 64, 1, 1, 0, None, arguments, None)  # launches
    hip.hipDeviceSynchronize()


assert hip.hipModuleLoad(ctypes.byref(module), sys.argv[2].encode()) == 0
assert hip.hipModuleGetFunction(ctypes.byref(kernel), module, b"_Z5scalePffi") == 0
assert hip.hipMalloc(ctypes.byref(data), ctypes.c_size_t(4096)) == 0
run(16)
run(17)  # one too many
