"""Checks that each of the given C++ files includes only its own layer and those below it."""

import re
import sys
from pathlib import Path

# The folders of src/, lowest first. docs/architecture.md says what each does.
LAYERS = ["base", "ir", "trace", "passes", "runtime", "backends", "array", "kernel", "ops", "autodiff", "io"]
# These use the public API alone, which shows that a user could have written them.
LIBRARIES = ["ode", "nn", "pencil", "tiles"]
# The registry of devices is the one place where the runtime names the back ends.
EXCEPTIONS = {("src/runtime/device.cpp", "backends/backends.hpp")}


def forbidden(file: Path) -> list[str]:
    """The folders of src/ that the file may not include."""
    top, layer = file.parts[:2] if len(file.parts) > 1 else ("", "")
    if top in ("include", "examples"):
        return LAYERS + LIBRARIES
    if top != "src":
        return []
    if layer in LIBRARIES:
        return [other for other in LAYERS + LIBRARIES if other != layer]
    if layer not in LAYERS:
        sys.exit(f"{file}: add its folder to {Path(__file__).name}")
    return LAYERS[LAYERS.index(layer) + 1 :] + LIBRARIES


def main(files: list[str]) -> int:
    faults = 0
    for file in files:
        above = forbidden(Path(file))
        for number, line in enumerate(Path(file).read_text(encoding="utf-8").splitlines(), 1):
            found = re.match(r'#\s*include ["<]((?:\.\./)*(\w+)/[^">]*)', line)
            if found and found[2] in above and (file, found[1]) not in EXCEPTIONS:
                print(f"{file}:{number}: this layer may not include {found[1]}")
                faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
