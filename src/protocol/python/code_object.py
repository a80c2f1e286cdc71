"""Runs in GDB, before a script that uses it. Reads what a code object says of its kernels."""

import re
import struct
import urllib.parse
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Tuple

import gdb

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

    def kernel_at(self, entry: int) -> str:
        """The mangled name, which GDB does not tell."""
        names, symbols = self.contents(".dynstr"), struct.iter_unpack("<I4xQ8x", self.contents(".dynsym"))
        starts = (name for name, address in symbols if address + self.bias == entry)
        return next((names[start:names.index(0, start)].decode() for start in starts), "")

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


def output_of(command: str) -> str:
    """Under MI, GDB 18 gives the text as records: `~"\\t0x7f00 - 0x7f80 is .text in …\\n"`."""
    text = gdb.execute(command, to_string=True) or ""
    records = re.findall(r'^~"(.*)"$', text, re.MULTILINE)
    if not records:
        return text
    return "".join(records).encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def code_objects(only: Optional[str] = None) -> Iterator[CodeObject]:
    files = output_of("info files")
    for address, uri in re.findall(r"(0x\w+) - 0x\w+ is \.text in ((?:file|memory)://.*)", files):
        try:
            if only in (None, uri):
                yield CodeObject(uri, int(address, 16))
        except (OSError, gdb.error, struct.error, LookupError, ValueError):
            continue


def parameters_in_name(kernel: str) -> List[str]:
    try:
        text = output_of(f"demangle -l c++ -- {kernel}").strip()
    except gdb.error:
        return []
    found, depth = [""], 0
    for letter in reversed(text[:-1]):
        depth += (letter in ">)}") - (letter in "<({")
        if depth < 0:
            break
        found[:1] = ["", found[0]] if letter == "," and depth == 0 else [letter + found[0]]
    return [name.strip() for name in found]
