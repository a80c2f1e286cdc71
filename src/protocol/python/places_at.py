"""Runs in GDB. No command tells where the code at an address was inlined unless a thread is there."""

import json

import gdb


def show_places(address: int) -> None:
    """Innermost first. GDB gives an inlined function the file and line of its call."""
    position = gdb.find_pc_line(address)
    source, line = position.symtab, position.line
    block = gdb.block_for_pc(address)
    while block is not None and source is not None:
        function = block.function
        if function is not None:
            place = {"function": function.print_name, "file": source.fullname(), "line": line or None}
            print("place", json.dumps(place))
            source, line = function.symtab, function.line
        block = block.superblock
