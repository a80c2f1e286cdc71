"""Runs in a GDB behind a launcher. Unlike `list`, this gives a file as it is, and leaves GDB's current line alone."""

import json
import os

import gdb


def show_source(path: bytes, largest: int) -> None:
    try:
        status = os.stat(path)
        if not os.path.isfile(path):
            raise OSError(0, "not a regular file")
        if status.st_size > largest:
            raise OSError(0, "larger than %d MiB, the limit for source files" % (largest >> 20))
        with open(path, "rb") as file:
            text = file.read().decode("utf-8-sig", "replace")
    except OSError as error:
        print("source", json.dumps({"Err": error.strerror}))
        return
    program = getattr(gdb.current_progspace(), "filename", None)
    if path.endswith(b".py") or os.path.basename(program or "").startswith("python"):
        program = None
    is_newer = program is not None and os.path.exists(program) and status.st_mtime > os.path.getmtime(program)
    print("source", json.dumps({"Ok": [text, is_newer]}))
