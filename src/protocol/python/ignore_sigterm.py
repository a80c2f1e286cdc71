"""Runs in GDB, and makes it outlive a SIGTERM that a scheduler sends to every process of a job.

GDB's handler moves to SIGURG, which nothing else sends, so the front end can still end a busy GDB.
The program is not affected: GDB gives it the signal dispositions that GDB itself started with.
"""

import ctypes
import signal

libc = ctypes.CDLL(None)
libc.signal.restype = ctypes.c_void_p
libc.signal.argtypes = [ctypes.c_int, ctypes.c_void_p]
libc.signal(signal.SIGURG, libc.signal(signal.SIGTERM, int(signal.SIG_IGN)))
