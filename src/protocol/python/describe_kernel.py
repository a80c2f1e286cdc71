"""Runs in GDB, after code_object.py and triton_arguments.py. Tells where a kernel begins and which of its arguments
are pointers, before any wave of it exists.

The layout of the arguments is in the code object's metadata. Their types are in its debug information, in Triton's
cache, or else in the kernel's mangled name.
"""

import json
import re
import struct
from typing import TYPE_CHECKING, Iterator, List, Optional, Tuple

import gdb

if TYPE_CHECKING:
    from code_object import Json, code_objects, parameters_in_name
    from triton_arguments import triton_arguments

FORMATS = {
    "f64": "double",
    "f32": "float",
    "f16": "_Float16|__fp16|half|__half2?|__half2?_raw|c10::Half|rocblas_half|Eigen::half",
    "bf16": "__bf16|hip_bfloat16|__hip_bfloat162?|c10::BFloat16|rocblas_bfloat16|std::bfloat16_t",
}
# Programs pass anything through these.
UNTYPED = "void|char|unsigned char|std::byte"
INTEGERS = r"bool|(un)?signed( \w+)*|(short|int|long)( \w+)*"
WRAPPERS = r"(?:HIP_vector_type|(?:std|c10|thrust)::complex)<([^,>]+).*|(.+) __vector\(\d+\)"


def target_of_name(name: str) -> Optional[str]:
    wrapped = re.fullmatch(WRAPPERS, name)
    name = (wrapped.group(1) or wrapped.group(2)) if wrapped else name
    targets = list(FORMATS.items()) + [("unknown", UNTYPED), ("other", INTEGERS)]
    return next((target for target, names in targets if re.fullmatch(names, name)), None)


def members(aggregate: gdb.Type) -> List[gdb.Field]:
    """Static members have no position."""
    return [field for field in aggregate.fields() if getattr(field, "bitpos", None) is not None]


def target_of_type(target: gdb.Type) -> str:
    """A structure counts as numbers only if all its members are numbers of one format."""
    named = target_of_name(target.name or "")
    target = target.strip_typedefs().unqualified()
    if named in FORMATS:
        return named
    if target.code == gdb.TYPE_CODE_ARRAY:
        return target_of_type(target.target())
    named = target_of_name(str(target))
    if named or target.code not in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        return named or "other"
    inner = {target_of_type(field.type) for field in members(target) if field.type}
    if inner and not inner & set(FORMATS) and "unknown" not in inner:
        return "other"
    return inner.pop() if len(inner) == 1 else "unknown"


def pointers_in(name: str, value: gdb.Type, at: int) -> Iterator[Json]:
    value = value.strip_typedefs()
    if value.code in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF) and value.sizeof == 8:
        target = value.target()
        is_const = target.strip_typedefs() == target.strip_typedefs().const()
        yield {"name": name, "within": at, "target": target_of_type(target), "is_read_only": is_const}
    elif value.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        for field in members(value):
            inner = name if field.is_base_class or not field.name else f"{name}.{field.name}"
            if field.type:
                yield from pointers_in(inner, field.type, at + (field.bitpos or 0) // 8)
    elif value.code == gdb.TYPE_CODE_ARRAY and value.target().sizeof >= 8:
        size = value.target().sizeof
        for index in range(value.sizeof // size):
            yield from pointers_in(f"{name}[{index}]", value.target(), at + index * size)


def parameters(entry: int) -> List[Tuple[str, gdb.Type]]:
    try:
        block = gdb.block_for_pc(entry)
    except RuntimeError:
        return []
    while block is not None and block.superblock is not None and not block.superblock.is_static:
        block = block.superblock
    if block is None or block.function is None or block.function.type is None:
        return []
    # A parameter that has no name has no symbol either.
    names = [symbol.name for symbol in block if symbol.is_argument]
    types = [field.type for field in block.function.type.fields() if field.type]
    return list(zip(names if len(names) == len(types) else [""] * len(types), types))


def pointers_without_types(argument: Json, spelt: str) -> List[Json]:
    if argument[".value_kind"] == "global_buffer":
        target = target_of_name(re.sub(r" (const|volatile)|\*$", "", spelt)) if spelt.endswith("*") else None
        return [{"within": 0, "target": target or "unknown", "is_read_only": spelt.endswith(" const*")}]
    is_words = argument[".value_kind"] == "by_value" and argument[".offset"] % 8 == 0 and not target_of_name(spelt)
    words = range(0, argument[".size"] - 7, 8) if is_words else []
    return [{"within": at, "target": "unknown", "is_read_only": False, "is_declared": False} for at in words]


def triton_pointer(name: str, kind: str) -> Json:
    target = kind[1:] if kind[1:] in FORMATS else "other" if kind.startswith("*i") else "unknown"
    return {"name": name or None, "within": 0, "target": target, "is_read_only": False}


def describe(kernel: str) -> None:
    name = kernel.encode()
    copies = [(code, found) for code in code_objects() for found in [code.descriptor(name)] if found]
    if not copies:
        return
    entries = []
    for _, (address, descriptor) in copies:
        offset, preloaded = struct.unpack("<16xq34xH4x", descriptor)
        # A GPU that loads arguments into registers skips the 256 bytes of code that would do so.
        entries.append(address + offset + (256 if preloaded else 0))
    code, (address, descriptor) = copies[0]
    arguments, typed, spelt = code.arguments(name), parameters(entries[0]), parameters_in_name(kernel)
    triton = triton_arguments(code, kernel, address + struct.unpack_from("<16xq", descriptor)[0], arguments)
    pointers = []
    for index, argument in enumerate(arguments if triton is None else arguments[:len(triton)]):
        if triton is not None:
            found = [triton_pointer(*triton[index])] if argument[".value_kind"] == "global_buffer" else []
        elif len(typed) == len(arguments):
            found = list(pointers_in(typed[index][0] or f"argument {index + 1}", typed[index][1], 0))
        else:
            found = pointers_without_types(argument, spelt[index] if len(spelt) == len(arguments) else "")
        for pointer in found:
            pointer["is_read_only"] |= argument.get(".actual_access") == "read_only"
            offset = argument[".offset"] + pointer["within"]
            pointers.append({"argument": index, "offset": offset, "is_declared": True, **pointer})
    description = {
        "entries": [hex(entry) for entry in entries],
        "shared": struct.unpack_from("<I", descriptor)[0],
        "pointers": pointers,
        "variables": [span for copy, _ in copies for span in copy.variables()],
        "has_heap": b"__ockl_dm_alloc" in code.contents(".strtab"),
    }
    print("kernel", json.dumps(description))
