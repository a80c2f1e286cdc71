"""Runs in GDB. Tells where a kernel begins and which of its arguments are pointers, before any wave of it exists.

The layout of the arguments is in the code object's metadata. Their types are in its debug information, or else in the
kernel's mangled name.
"""

import json
import re
import struct
import urllib.parse
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Tuple

import gdb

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
Json = Dict[str, Any]


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int


class CodeObject:
    """An ELF file, which GDB names by a URI: part of a file, or of the program's memory."""

    def __init__(self, uri: str, text_address: int) -> None:
        place, _, fragment = uri.replace("?", "#").partition("#")
        self.path = urllib.parse.unquote_to_bytes(place[len("file://"):]) if place.startswith("file:") else None
        self.start = int(dict(urllib.parse.parse_qsl(fragment)).get("offset", "0"), 0)
        table, count, names_at = struct.unpack("<40xQ12xHH", self.read(0, 64))
        headers = [Section(*fields) for fields in struct.iter_unpack("<IIQQQQ24x", self.read(table, 64 * count))]
        names = self.read(headers[names_at].offset, headers[names_at].size)
        self.sections = {names[it.name:names.index(0, it.name)].decode(): it for it in headers}
        self.bias = text_address - self.sections[".text"].address

    def read(self, offset: int, size: int) -> bytes:
        if self.path is None:
            return bytes(gdb.selected_inferior().read_memory(self.start + offset, size))
        with open(self.path, "rb") as file:
            file.seek(self.start + offset)
            return file.read(size)

    def contents(self, name: str) -> bytes:
        section = self.sections.get(name)
        return self.read(section.offset, section.size) if section else b""

    def descriptor(self, kernel: bytes) -> Optional[Tuple[int, bytes]]:
        """The address of a kernel's descriptor, and its bytes."""
        names, wanted = self.contents(".dynstr"), kernel + b".kd\0"
        symbols = struct.iter_unpack("<I4xQ8x", self.contents(".dynsym") if wanted in names else b"")
        for address in (address for name, address in symbols if names.startswith(wanted, name)):
            section = next(it for it in self.sections.values() if it.flags & 2 and 0 <= address - it.address < it.size)
            return address + self.bias, self.read(section.offset + address - section.address, 64)
        return None

    def arguments(self, kernel: bytes) -> List[Json]:
        """A library has thousands of kernels, so only this one's list is decoded. Keys are in alphabetical order."""
        note, key = self.contents(".note"), b"\xa7.symbol"
        found = re.search(re.escape(key) + b"(?s:.{1,3})" + re.escape(kernel + b".kd"), note)
        if found is None:
            raise gdb.GdbError("the kernel's code has no metadata")
        start = note.rfind(b"\xa5.args", max(note.rfind(key, 0, found.start()), 0), found.start())
        arguments = unpack(note, start + 6)[0] if start >= 0 else []
        return [it for it in arguments if not it[".value_kind"].startswith("hidden")]

    def variables(self) -> List[List[int]]:
        # Each code object has one byte that only names it.
        sections = [self.sections.get(name) for name in (".data", ".bss")]
        return [[it.address + self.bias, it.size] for it in sections if it and it.size > 1]


def unpack(data: bytes, at: int) -> Tuple[Any, int]:
    """One MessagePack value, of the kinds that metadata uses, and where it ends."""
    tag, at = data[at], at + 1
    if tag < 0x80 or tag in (0xC2, 0xC3):
        return tag if tag < 0x80 else tag == 0xC3, at
    width = {0xCC: 1, 0xCD: 2, 0xCE: 4, 0xCF: 8, 0xD9: 1, 0xDA: 2, 0xDB: 4, 0xDC: 2, 0xDE: 2}.get(tag, 0)
    count = int.from_bytes(data[at:at + width], "big") if width else tag & (0x1F if tag >= 0xA0 else 0x0F)
    at += width
    if 0xCC <= tag <= 0xCF:
        return count, at
    if 0xA0 <= tag < 0xC0 or 0xD9 <= tag <= 0xDB:
        return data[at:at + count].decode(errors="replace"), at + count
    is_map, items = tag < 0x90 or tag == 0xDE, []
    for _ in range(count * (1 + is_map)):
        item, at = unpack(data, at)
        items.append(item)
    return dict(zip(items[::2], items[1::2])) if is_map else items, at


def code_objects() -> Iterator[CodeObject]:
    files = gdb.execute("info files", to_string=True) or ""
    for address, uri in re.findall(r"(0x\w+) - 0x\w+ is \.text in ((?:file|memory)://.*)", files):
        try:
            yield CodeObject(uri, int(address, 16))
        except (OSError, gdb.error, struct.error, LookupError, ValueError):
            continue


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


def parameters_in_name(kernel: str) -> List[str]:
    try:
        text = (gdb.execute(f"demangle -l c++ -- {kernel}", to_string=True) or "").strip()
    except gdb.error:
        return []
    found, depth = [""], 0
    for letter in reversed(text[:-1]):
        depth += (letter in ">)}") - (letter in "<({")
        if depth < 0:
            break
        found[:1] = ["", found[0]] if letter == "," and depth == 0 else [letter + found[0]]
    return [name.strip() for name in found]


def pointers_without_types(argument: Json, spelt: str) -> List[Json]:
    if argument[".value_kind"] == "global_buffer":
        target = target_of_name(re.sub(r" (const|volatile)|\*$", "", spelt)) if spelt.endswith("*") else None
        return [{"within": 0, "target": target or "unknown", "is_read_only": spelt.endswith(" const*")}]
    is_words = argument[".value_kind"] == "by_value" and argument[".offset"] % 8 == 0 and not target_of_name(spelt)
    words = range(0, argument[".size"] - 7, 8) if is_words else []
    return [{"within": at, "target": "unknown", "is_read_only": False, "is_declared": False} for at in words]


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
    code, (_, descriptor) = copies[0]
    arguments, typed, spelt = code.arguments(name), parameters(entries[0]), parameters_in_name(kernel)
    pointers = []
    for index, argument in enumerate(arguments):
        if len(typed) == len(arguments):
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
