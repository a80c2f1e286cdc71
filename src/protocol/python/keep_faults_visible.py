"""Runs in GDB. Makes a wave on gfx11 and gfx12 wait for its last stores, so that it stops if one of them faults.

Optimised code frees the wave's vector registers just before its end, with stores still in flight. A wave that faults
after that ends unseen. So as each code object loads, that instruction becomes a wait, in memory only.
"""

import os
import re
import struct
from typing import Any
from urllib.parse import unquote_to_bytes

import gdb

# s_sendmsg sendmsg(MSG_DEALLOC_VGPRS), then s_endpgm.
FREE_AND_END = struct.pack("<II", 0xBFB60003, 0xBFB00000)
# By EF_AMDGPU_MACH: s_waitcnt_vscnt null, 0 on gfx11, and s_wait_storecnt 0 on gfx12.
WAITS = {
    **dict.fromkeys([0x41, 0x43, 0x44, 0x46, 0x47, 0x4A, 0x54, 0x55, 0x58], struct.pack("<I", 0xBC7C0000)),
    **dict.fromkeys([0x48, 0x4E, 0x59], struct.pack("<I", 0xBFC10000)),
}
MACHINE_OFFSET = 48
URI = re.compile(r"(file|memory)://([^#?]*)(?:[#?]offset=(\w+)&size=\w+)?$")
# Under MI, GDB 18 wraps each line of this in a record.
TEXT = r"', file type [\w-]+\.[^[]{1,16}\[\d+\] +(\w+)->(\w+) at (\w+): \.text"


def read_object(uri: "re.Match[str]", offset: int, size: int) -> bytes:
    """The file is much quicker to read than the GPU's memory."""
    offset += int(uri[3] or "0", 0)
    if uri[1] == "memory":
        return bytes(gdb.selected_inferior().read_memory(offset, size))
    with open(unquote_to_bytes(uri[2]), "rb") as file:
        file.seek(offset)
        return file.read(size)


def replace_frees(uri: "re.Match[str]") -> None:
    wait = WAITS.get(int.from_bytes(read_object(uri, MACHINE_OFFSET, 1), "little"))
    if wait is None:
        return
    inferior = gdb.selected_inferior()
    sections = gdb.execute("maintenance info sections -all-objects .text", to_string=True) or ""
    # Each GPU has its own copy.
    for text in re.finditer(re.escape(uri[0]) + TEXT, sections):
        start, end, offset = (int(number, 0) for number in text.groups())
        for found in re.finditer(re.escape(FREE_AND_END), read_object(uri, offset, end - start)):
            address = start + found.start()
            if address % 4 == 0 and bytes(inferior.read_memory(address, len(FREE_AND_END))) == FREE_AND_END:
                inferior.write_memory(address, wait)


def on_new_objfile(event: Any) -> None:
    uri = URI.search(event.new_objfile.filename or "")
    if uri and os.environ.get("WAVEBREAK_KEEP_CODE") != "1":
        try:
            replace_frees(uri)
        except (gdb.error, OSError, ValueError):
            pass  # The fault is then explained from the runtime's message.


gdb.events.new_objfile.connect(on_new_objfile)
