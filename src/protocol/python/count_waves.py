"""Runs in GDB. Counts the waves at each pc, in a few lines where a list of them would take megabytes."""

from __future__ import annotations

import gdb


def count_waves() -> None:
    selected, selected_frame = gdb.selected_thread(), gdb.selected_frame()
    at_pc: dict[int, list[int]] = {}
    try:
        for thread in gdb.selected_inferior().threads():
            thread.switch()
            frame = gdb.newest_frame()
            if frame.architecture().name().startswith("amdgcn"):
                at_pc.setdefault(frame.pc(), []).append(thread.global_num)
    finally:
        selected.switch()
        selected_frame.select()
    for waves in at_pc.values():
        print("waves", len(waves), min(waves))


count_waves()
