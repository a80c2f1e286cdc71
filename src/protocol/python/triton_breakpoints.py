"""Runs in GDB. Makes a breakpoint in a Triton kernel stop there, and nowhere else."""

import re
from typing import Any, List, Set

import gdb

# The breakpoints of which we have disabled a location. GDB passes that state on to later ones in the same function.
moved: Set[int] = set()
replaced: Set[int] = set()


def read_lines(path: str) -> List[str]:
    try:
        with open(path, errors="replace") as file:
            return file.read().split("\n")
    except OSError:
        return []


def is_in_another_function(lines: List[str], asked: int, found: int) -> bool:
    passed = "\n".join(lines[asked - 1:found])
    # A decorator belongs to the function that follows it.
    return len(re.findall(r"^\s*def\s", passed, re.MULTILINE)) > bool(re.match(r"[ \t]*(@|def\s)", passed))


def keep_to_own_kernel(breakpoint: Any, line: int) -> None:
    """Each kernel loads at its first launch. Until then GDB takes the next line that has code, in another kernel."""
    for location in breakpoint.locations:
        found = location.source[1] if location.source else 0
        is_wrong = 0 < line < found and is_in_another_function(read_lines(location.fullname), line, found)
        if is_wrong and location.enabled:
            moved.add(breakpoint.number)
            location.enabled = False
        elif not is_wrong and not location.enabled and breakpoint.number in moved:
            moved.discard(breakpoint.number)
            location.enabled = True


def keep_out_of_compiler(breakpoint: Any) -> None:
    """A name such as `add` also fits dozens of methods in the LLVM that Triton holds."""
    for location in breakpoint.locations:
        if location.enabled and "/libtriton" in (gdb.solib_name(location.address) or ""):
            location.enabled = False


def move_into_body(breakpoint: Any) -> None:
    """GDB takes a kernel's first instruction, which an MI300 skips, and each function that was inlined into it."""
    for location in breakpoint.locations:
        if not location.enabled or not location.source or not location.source[0].endswith(".py"):
            continue
        rest = "\n".join(read_lines(location.fullname)[location.source[1] - 1:])
        head = re.match(r"(?:[ \t]*@.*\n)*[ \t]*def\s", rest)
        if head:
            body = location.source[1] + head.group(0).count("\n") + 1
            return replace(breakpoint, location.fullname, body)


def replace(old: Any, file: str, line: int) -> None:
    replaced.add(old.number)
    new = gdb.Breakpoint(source=file, line=line, temporary=old.temporary)
    new.ignore_count, new.enabled = old.ignore_count, old.enabled
    if old.commands:
        new.commands = old.commands
    if old.condition:
        gdb.execute(f"condition -force {new.number} {old.condition}")
    print(f"Breakpoint {old.number} is now breakpoint {new.number}, on the first line of the kernel's body.")
    # GDB is still working on it, and under MI 18.1 can crash if it is even disabled now.
    gdb.post_event(lambda: old.delete() if old.is_valid() else None)


def correct(breakpoint: Any) -> None:
    # Before GDB 13, Python has no locations.
    if breakpoint.number in replaced or breakpoint.type != gdb.BP_BREAKPOINT or not hasattr(breakpoint, "locations"):
        return
    line = re.search(r"\.py['\"]?(?::| -line )(\d+)$", breakpoint.location or "")
    if line:
        keep_to_own_kernel(breakpoint, int(line.group(1)))
    elif re.fullmatch(r"(-function )?\w+", breakpoint.location or ""):
        keep_out_of_compiler(breakpoint)
    else:
        return
    if breakpoint.number not in replaced:
        move_into_body(breakpoint)


gdb.events.breakpoint_created.connect(correct)
gdb.events.breakpoint_modified.connect(correct)
