"""Runs in GDB. A breakpoint's condition that lets a wave pass an access if all its addresses are in good memory."""

import bisect
import json

import gdb

# Flat addresses above this are in LDS or on the stack.
APERTURES = range(1 << 48, 3 << 48)


def lanes_of(frame: gdb.Frame, name: str) -> "list[int]":
    value = frame.read_register(name)
    if not name.startswith("v"):
        return [int(value) & 0xFFFFFFFF] * 64
    return [int(value[lane]) & 0xFFFFFFFF for lane in range(value.type.sizeof // 4)]


class AddressFilter(gdb.Function):
    """$_wavebreak_strays (SUM) says whether a lane's address is outside the good ranges.

    SUM is [bytes, constant, [[register, factor], ...]] in JSON."""

    def __init__(self, ranges: "list[list[int]]") -> None:
        super().__init__("_wavebreak_strays")
        self.starts = [start for start, _ in ranges]
        self.ends = [end for _, end in ranges]

    def invoke(self, *arguments: gdb.Value) -> gdb.Value:
        size, constant, terms = json.loads(arguments[0].string().replace("'", '"'))
        frame = gdb.newest_frame()
        active = int(frame.read_register("exec"))
        columns = [[word * factor for word in lanes_of(frame, name)] for name, factor in terms]
        is_scalar = not any(name.startswith("v") for name, _ in terms)
        for lane, words in enumerate(zip(*columns)):
            address = (sum(words) + constant) % (1 << 64)
            if (is_scalar or active >> lane & 1) and address not in APERTURES:
                index = bisect.bisect_right(self.starts, address) - 1
                if index < 0 or address + size > self.ends[index]:
                    return gdb.Value(True)
        return gdb.Value(False)
