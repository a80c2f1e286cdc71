"""Runs in GDB, after code_object.py. Finds the names and types of a Triton kernel's arguments.

Triton puts neither into the code object, and leaves out each argument that is a constant in this launch: those marked
`tl.constexpr`, `None`, and integers that are 1. Its cache has the IR beside each code object, with the rest.
"""

import ast
import glob
import os
import re
from typing import TYPE_CHECKING, Iterator, List, Optional, Tuple

import gdb

if TYPE_CHECKING:
    from code_object import CodeObject, Json

# Triton adds up to this many pointers to scratch memory after a kernel's own arguments.
SCRATCH_POINTERS = 2


def cache_folders() -> List[str]:
    """A program can move the cache as it runs. Triton's launcher is loaded from there, and so gives it away."""
    files = [file.filename or "" for file in gdb.objfiles()]
    launchers = [file for file in files if os.path.basename(file).startswith(("hip_utils.", "__triton_launcher."))]
    folders = [os.path.dirname(os.path.dirname(file)) for file in launchers]
    try:
        with open(f"/proc/{gdb.selected_inferior().pid}/environ", "rb") as file:
            variables = dict(os.fsdecode(entry).partition("=")[::2] for entry in file.read().split(b"\0"))
    except OSError:
        variables = {}
    home = variables.get("TRITON_HOME") or variables.get("HOME", "")
    return list(dict.fromkeys(folders + [variables.get("TRITON_CACHE_DIR") or f"{home}/.triton/cache"]))


def cached_ir(code: CodeObject, kernel: str) -> Iterator[str]:
    for folder in cache_folders():
        for path in glob.glob(f"{glob.escape(folder)}/*/{glob.escape(kernel)}.hsaco"):
            try:
                with open(path, "rb") as binary, open(path[:-len("hsaco")] + "ttir", errors="replace") as text:
                    cached = binary.read()
                    if cached and code.read(0, len(cached)) == cached:
                        yield text.read()
            except (OSError, gdb.error):
                continue


def parameters_in_ir(text: str) -> List[Tuple[str, str]]:
    """From `tt.func public @add(%x: !tt.ptr<f32> {…} loc("x"(#loc)), …`. Before Triton 3.5 they have no names."""
    header = re.search(r"tt\.func public @.*", text)
    found = []
    for parameter in re.split(r"%[\w.$-]+: ", header.group(0) if header else "")[1:]:
        name, kind = re.search(r'loc\("([^"]+)"\(', parameter), re.match(r"(!tt\.ptr<)?(\w*)", parameter)
        found.append((name.group(1) if name else "", ("*" if kind.group(1) else "") + kind.group(2) if kind else ""))
    return found


def parameters_in_source(path: str, line: int) -> List[str]:
    """Those of the function that begins at this line, apart from the constants."""
    try:
        with open(path, "rb") as file:
            functions = [node for node in ast.walk(ast.parse(file.read())) if isinstance(node, ast.FunctionDef)]
    except (OSError, SyntaxError, ValueError):
        return []
    for function in functions:
        if min(node.lineno for node in [function, *function.decorator_list]) <= line <= function.lineno:
            annotations = {it.arg: ast.dump(it.annotation) if it.annotation else "" for it in function.args.args}
            return [name for name, annotation in annotations.items() if "constexpr" not in annotation]
    return []


def triton_arguments(code: CodeObject, kernel: str, entry: int, layout: List[Json]) -> Optional[List[Tuple[str, str]]]:
    """The name and type of each of the kernel's own arguments. Either may be empty. `None` if that is all unknown."""
    start = gdb.find_pc_line(entry)
    path = start.symtab.fullname() if start.symtab else ""
    if path and not path.endswith(".py") or kernel.startswith("_Z"):
        return None
    written = parameters_in_source(path, start.line)
    kinds = [argument[".value_kind"] == "global_buffer" for argument in layout]
    for parameters in map(parameters_in_ir, cached_ir(code, kernel)):
        own = [kind.startswith("*") for _, kind in parameters]
        if own == kinds[:len(own)] and len(kinds) - len(own) <= SCRATCH_POINTERS:
            names = written if len(written) == len(own) else [""] * len(own)
            return [(name or other, kind) for (name, kind), other in zip(parameters, names)]
    # With any other count, some argument was left out, and nothing tells which.
    if written and len(written) + SCRATCH_POINTERS == len(kinds) and all(kinds[len(written):]):
        return [(name, "") for name in written]
    return None
