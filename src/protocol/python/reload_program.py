"""Runs in GDB. Reads the program's file again if it has been replaced since the last time that this ran.

`run` should do that by itself. But GDB 18 checks a descriptor that it keeps open on the old file, and closes it only
when it shows a prompt, which under MI it never does. The new program would then run with the old one's lines.
"""

import os

import gdb

space = gdb.current_progspace()
path = getattr(space, "filename", None)
if space is not None and path is not None and os.path.exists(path):
    status = os.stat(path)
    version = (status.st_ino, status.st_mtime_ns)
    versions = vars(space).setdefault("wavebreak_versions", {})
    if versions.setdefault(path, version) != version:
        gdb.execute('file "%s"' % path.replace("\\", "\\\\").replace('"', '\\"'))
        versions[path] = version

# GDB's console would go on printing the old text of a line.
gdb.execute("maintenance flush source-cache", to_string=True)
