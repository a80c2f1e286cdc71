"""Runs in GDB. Lets a breakpoint's condition use threadIdx and blockIdx, which ROCgdb gives only as text."""

import re

import gdb


class Axis(gdb.Function):
    """$_wavebreak_axis (POSITION, N) gives number N of a position such as "(3,0,0)/1" or "[37,0,0]"."""

    def invoke(self, *arguments: gdb.Value) -> gdb.Value:
        position, axis = arguments
        text = position.string() if position.type.code == gdb.TYPE_CODE_ARRAY else ""
        # With clusters there are two triples, and the workgroup's place in the grid cannot be told from them.
        triples = re.findall(r"(\d+),(\d+),(\d+)", text)
        if len(triples) != 1:
            raise gdb.GdbError("threadIdx and blockIdx are not known in this thread.")
        return gdb.Value(int(triples[0][int(axis)])).cast(gdb.lookup_type("unsigned int"))


Axis("_wavebreak_axis")
