"""Runs in GDB. Resumes the HIP runtime's own threads, one of which answers a wave's printf, assert and malloc.

GDB handles no stop during this command. So the waves cannot stop between the test and the resume, which would leave
a host thread running alone. The listener has no name in a release build, so it is known by its frames.
"""

import os

import gdb

RUNTIME = "libamdhip64"
SYSTEM = ("libc.", "libc-", "libpthread", "libstdc++", "libc++", "libhsa", "libdrm", "librocprofiler")


def is_wave(thread: gdb.InferiorThread) -> bool:
    """GDB gives every wave the LWP 1."""
    return bool(thread.ptid[1] == 1 and thread.ptid[2] != 0)


def belongs_to_runtime(thread: gdb.InferiorThread) -> bool:
    """A thread of the program's has a frame of the program's, even while it waits in the runtime."""
    thread.switch()
    libraries = []
    frame: "gdb.Frame | None" = gdb.newest_frame()
    while frame is not None:
        libraries.append(os.path.basename(gdb.solib_name(frame.pc()) or ""))
        if not libraries[-1].startswith((RUNTIME, *SYSTEM)):
            return False
        frame = frame.older()
    return any(library.startswith(RUNTIME) for library in libraries)


def resume_runtime_threads() -> None:
    selected = gdb.selected_thread()
    for inferior in gdb.inferiors():
        threads = inferior.threads()
        if not any(is_wave(thread) and thread.is_running() for thread in threads):
            continue
        for thread in threads:
            if not is_wave(thread) and thread.is_stopped() and belongs_to_runtime(thread):
                # With its output captured, GDB 18.1 would lose the reply and `*running` too.
                gdb.execute("continue &")
    if selected is not None and selected.is_valid():
        selected.switch()


resume_runtime_threads()
