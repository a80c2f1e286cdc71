"""Runs in GDB, after code_object.py and triton_arguments.py. Lists the arguments of a kernel that has no DWARF."""

import json
from typing import TYPE_CHECKING

import gdb

if TYPE_CHECKING:
    from code_object import code_objects, parameters_in_name
    from triton_arguments import triton_arguments


def show_signature(uri: str, entry: int) -> None:
    code = next((code for code in code_objects(uri) if code.kernel_at(entry)), None)
    if code is None:
        raise gdb.GdbError("the kernel's code object cannot be read")
    kernel = code.kernel_at(entry)
    layout = code.arguments(kernel.encode())
    declared = triton_arguments(code, kernel, entry, layout)
    if declared is None:
        spelt = parameters_in_name(kernel)
        spelt = spelt if len(spelt) == len(layout) else [it.get(".type_name", "") for it in layout]
        declared = [(it.get(".name", ""), kind or it.get(".value_type", "")) for it, kind in zip(layout, spelt)]
    for (name, kind), argument in zip(declared, layout):
        is_pointer = argument[".value_kind"] == "global_buffer"
        place = {"offset": argument[".offset"], "size": argument[".size"], "is_pointer": is_pointer}
        print("argument", json.dumps({"name": name, "type_name": kind, **place}))
