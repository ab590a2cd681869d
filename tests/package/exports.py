"""Usage: exports.py INCLUDE-FOLDER 'CLANG FLAG...' LIBRARY...

Checks that the libraries export each function that the public headers declare without a body, and no function or
overload that they do not declare. Clang says what they declare.
"""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Node = dict[str, Any]


def output_of(*command: str, given: str = "") -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


def demangled(symbols: set[str]) -> set[str]:
    """A constructor or a destructor has several symbols, which become one here."""
    return set(output_of("c++filt", given="\n".join(symbols)).replace("[abi:cxx11]", "").splitlines())


def symbols_of(libraries: tuple[str, ...], kind: str) -> set[str]:
    return demangled({line.split()[-1] for line in output_of("nm", "-AD", kind, *libraries).splitlines()})


def functions(node: Node) -> Iterator[Node]:
    if "mangledName" in node:
        yield node
    elif node.get("kind") in ("NamespaceDecl", "CXXRecordDecl", "FriendDecl"):
        for inner in node.get("inner", ()):
            yield from functions(inner)


def is_defined(node: Node) -> bool:
    marks = ("inline", "constexpr", "isImplicit", "explicitlyDefaulted", "explicitlyDeleted", "pure")
    has_body = any(inner.get("kind") == "CompoundStmt" for inner in node.get("inner", ()))
    return has_body or any(mark in node for mark in marks)


def declarations(compiler: list[str], headers: list[Path]) -> list[Node]:
    source = "".join(f'#include "{header}"\n' for header in headers)
    dump = ("-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=weft", "-x", "c++", "-")
    text = output_of(*compiler, *dump, given=source)
    return [node for top in re.split(r"(?m)^(?=\{)", text) if top for node in functions(json.loads(top))]


def main(include: str, compiler: str, *libraries: str) -> int:
    absent = [name for name in ("pencil", "tiles") if not any(f"weft_{name}" in each for each in libraries)]
    headers = [header for header in sorted(Path(include, "weft").glob("*.hpp")) if header.stem not in absent]
    headers += sorted(Path(include, "weft/detail").glob("*.hpp"))  # some serve only the libraries' own sources
    nodes = declarations([*shlex.split(compiler), "-std=c++20", "-I", include], headers)
    declared = demangled({node["mangledName"] for node in nodes})
    inline = demangled({node["mangledName"] for node in nodes if is_defined(node)})
    exported = symbols_of(libraries, "--defined-only")
    needed = {each for each in symbols_of(libraries, "--undefined-only") if "weft::" in each}

    of_a_type = ("typeinfo for weft::", "typeinfo name for weft::", "vtable for weft::")
    private = {each for each in exported - declared if not each.startswith(of_a_type)}
    faults = [f"declared, but not exported: {each}" for each in sorted(declared - inline - exported)]
    faults += [f"needed by a library, but not exported: {each}" for each in sorted(needed - exported)]
    faults += [f"exported, but private: {each}" for each in sorted(private)]
    print(*faults, f"{len(exported)} symbols are exported", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
