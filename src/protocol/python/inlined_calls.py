"""Runs in GDB. No command tells where the code at an address was inlined unless a thread stands there."""

import gdb


def show_calls(address: int) -> None:
    """GDB gives an inlined function the file and line of its call."""
    block = gdb.block_for_pc(address)
    while block is not None and block.superblock is not None and not block.superblock.is_static:
        if block.function is not None and block.function.symtab is not None:
            print("call", block.function.line, block.function.symtab.fullname())
        block = block.superblock
