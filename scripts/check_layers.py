"""Checks that each of the given C++ files includes only its own layer and those below it.

Start it in the project's root.
"""

import os
import re
import sys
from pathlib import Path

# The folders of src/, lowest first. docs/architecture.md says what each does.
LAYERS = ["base", "ir", "trace", "passes", "runtime", "backends"]
LAYERS += ["array", "graph", "schedule", "kernel", "ops", "transforms", "io"]
# These use the public API alone, which shows that a user could have written them.
LIBRARIES = ["ode", "nn", "optimize", "pencil", "tiles"]
# These may see all of src/.
INSIDERS = ["cli", "tests"]


def parts_of(path: str | Path) -> tuple[str, ...]:
    return Path(os.path.relpath(os.path.realpath(path))).parts


def included(file: str, name: str) -> tuple[str, ...] | None:
    """Where the compiler finds the header, if it is the project's."""
    places = (Path(file).parent / name, Path("src", name), Path("include", name))
    return next((parts_of(place) for place in places if place.is_file()), None)


def owner(parts: tuple[str, ...]) -> str | None:
    """The layer or library of a file of src/, and the library of a public header, if it has one."""
    if parts[0] == "src":
        return parts[1]
    return Path(parts[2]).stem if parts[:2] == ("include", "weft") and Path(parts[2]).stem in LIBRARIES else None


def may_include(file: tuple[str, ...], header: tuple[str, ...]) -> bool:
    own, other = owner(file), owner(header)
    if file[0] in INSIDERS:
        return True
    if header[0] != "src":
        is_core = file[0] in ("src", "include") and own not in LIBRARIES
        return other is None or not is_core
    if file[0] != "src":
        return False
    return other == own or (own in LAYERS and other in LAYERS[: LAYERS.index(own)])


def faults_of(file: str) -> list[str]:
    parts = parts_of(file)
    if parts[0] == "src" and parts[1] not in LAYERS + LIBRARIES:
        return [f"{file}: add its folder to {Path(__file__).name}"]
    faults = []
    for number, line in enumerate(Path(file).read_text(encoding="utf-8").splitlines(), 1):
        found = re.match(r'\s*#\s*(?:include|import)\s*["<]([^">]+)', line)
        if found and (header := included(file, found[1])) and not may_include(parts, header):
            faults.append(f"{file}:{number}: this layer may not include {found[1]}")
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(fault for file in sys.argv[1:] for fault in faults_of(file)) or 0)
