"""Runs in GDB, and records HIP's allocations without ever showing a stop.

Breakpoint commands cannot do this: they cannot wait for a call's result, and they cancel a step.
"""

import json
from collections import defaultdict, deque
from typing import Any, DefaultDict, Deque, Dict, List, Tuple

import gdb

ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx", "rcx")
ALLOCATORS = (
    "hipMalloc hipMallocManaged hipMallocAsync hipMallocFromPoolAsync hipMallocPitch hipExtMallocWithFlags "
    "hipHostMalloc hipHostAlloc hipMallocHost hipHostRegister"
)
RELEASERS = "hipFree hipFreeAsync hipHostFree hipFreeHost hipHostUnregister"
MOST_FREED = 4096
MOST_FRAMES = 8

Record = Dict[str, object]
Call = Tuple[str, List[int], List[Record]]

# By inferior; `calls` then by thread, and the other two by address.
live: DefaultDict[int, Dict[int, Record]] = defaultdict(dict)
freed: DefaultDict[int, Deque[Record]] = defaultdict(lambda: deque(maxlen=MOST_FREED))
calls: DefaultDict[int, Dict[int, Call]] = defaultdict(dict)
returns: DefaultDict[int, Dict[int, gdb.Breakpoint]] = defaultdict(dict)


def word_at(address: int) -> int:
    return int.from_bytes(bytes(gdb.selected_inferior().read_memory(address, 8)), "little")


def is_in_runtime(frame: gdb.Frame) -> bool:
    return "amdhip" in (gdb.solib_name(int(frame.pc())) or "")


def callers() -> List[Record]:
    places: List[Record] = []
    frame = gdb.newest_frame().older()
    while frame is not None and len(places) < MOST_FRAMES:
        line = frame.find_sal()
        file = line.symtab.fullname() if line.symtab else None
        places.append({"function": frame.name(), "file": file, "line": line.line or None})
        frame = frame.older()
    return places


def finish(inferior: int, call: Call) -> None:
    name, arguments, stack = call
    if name in RELEASERS.split():
        allocation = live[inferior].pop(arguments[0], None)
        if allocation is not None:
            freed[inferior].append({**allocation, "freed_by": stack})
        return
    start = arguments[0] if name == "hipHostRegister" else word_at(arguments[0])
    size = word_at(arguments[1]) * arguments[3] if name == "hipMallocPitch" else arguments[1]
    if start:
        live[inferior][start] = {"start": start, "size": size, "call": name, "made_by": stack}


class Return(gdb.Breakpoint):
    """One for each call site, kept: a `FinishBreakpoint` for each call would pile up until the next stop."""

    def stop(self) -> bool:
        inferior = gdb.selected_inferior().num
        call = calls[inferior].pop(gdb.selected_thread().num, None)
        try:
            if call is not None and int(gdb.newest_frame().read_register("eax")) == 0:
                finish(inferior, call)
        except gdb.error:
            pass  # A program that passes a bad pointer is no reason to stop here.
        return False


class Entry(gdb.Breakpoint):
    def __init__(self, name: str) -> None:
        super().__init__(function=name, qualified=True, internal=True)
        self.name = name

    def stop(self) -> bool:
        try:
            self.begin(gdb.selected_inferior().num, gdb.selected_thread().num, gdb.newest_frame())
        except (gdb.error, ValueError):
            pass  # Not x86-64, or the stack cannot be read: this call goes unrecorded.
        return False

    def begin(self, inferior: int, thread: int, frame: gdb.Frame) -> None:
        # The name also matches the header's templates, and the runtime may call itself.
        caller = frame.older()
        if caller is None or not is_in_runtime(frame) or is_in_runtime(caller):
            return
        arguments = [int(frame.read_register(name)) % 2**64 for name in ARGUMENT_REGISTERS]
        calls[inferior][thread] = (self.name, arguments, callers())
        site = int(caller.pc())
        if site not in returns[inferior]:
            returns[inferior][site] = Return(f"*{site:#x}", internal=True)


class Show(gdb.Command):
    """List the allocations of the inferior with the given number, for wavebreak."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        inferior = int(argument)
        print(json.dumps({"live": list(live[inferior].values()), "freed": list(freed[inferior])}))


def forget(event: Any) -> None:
    inferior = event.inferior.num
    for site in returns.pop(inferior, {}).values():
        site.delete()
    live.pop(inferior, None)
    freed.pop(inferior, None)
    calls.pop(inferior, None)


for function in f"{ALLOCATORS} {RELEASERS}".split():
    Entry(function)
Show("wavebreak-allocations", gdb.COMMAND_OBSCURE)
gdb.events.exited.connect(forget)
