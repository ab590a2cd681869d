"""Compiles Weft's sources for macOS on Apple silicon, as far as their syntax and types, on Linux.

Start it in the project's root with a Python that has the package ziglang, which carries Clang, libc++ and the C headers
of macOS. The sources and their flags are those of the folder `build`.
"""

import argparse
import importlib.util
import json
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# libc++ prints floating-point numbers with to_chars from this version on.
OLDEST_MACOS = "13.4"
# These libraries' headers lie among the system's own, which must stay out of sight.
THIRD_PARTY = ["xxhash.h", "nlohmann", "zip.h", "zipconf.h", "dlpack", "CL", "CLI"]
# StarPU was configured for Linux, which has these.
NOT_ON_MACOS = ["HAVE_PTHREAD_BARRIER", "HAVE_PTHREAD_SPIN_LOCK", "HAVE_HWLOC", "USE_OPENCL"]
COMMON_HEADERS = "algorithm atomic complex filesystem functional map memory mutex optional span sstream weft/weft.hpp"


def compiler(scratch: Path) -> list[str]:
    """`zig c++` would turn the checks of availability off."""
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        sys.exit("This Python has no ziglang; scripts/check-macos installs it.")
    zig = Path(package.origin).parent
    for name in THIRD_PARTY:
        (scratch / name).symlink_to(Path("/usr/include", name))
    undone = "".join(f"#undef STARPU_{name}\n" for name in NOT_ON_MACOS)
    (scratch / "starpu_config.h").write_text(f"#include_next <starpu_config.h>\n{undone}")
    (scratch / "features.h").touch()  # HDF5 was configured for Linux too
    command = [str(zig / "zig"), "clang", "--driver-mode=g++", "-target", f"arm64-apple-macos{OLDEST_MACOS}"]
    command += ["-std=c++20", "-nostdinc", "-nostdinc++", "-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations"]
    for folder in ("libcxx/include", "libcxxabi/include", "include", "libc/include/any-macos-any"):
        command += ["-isystem", str(zig / "lib" / folder)]
    settings = [
        "PSTL_BACKEND_SERIAL",
        "ABI_VERSION=1",
        "ABI_NAMESPACE=__1",
        "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE",
    ]
    return [*command, "-isystem", str(scratch), *(f"-D_LIBCPP_{each}" for each in settings)]


def own_flags(command: str) -> list[str]:
    """The definitions and the folders of headers."""
    words = shlex.split(command)
    flags = [word for word in words if word.startswith(("-D", "-I"))]
    return flags + [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", nargs="*", type=Path, help="by default, all of src, cli and examples")
    options = parser.parse_args()
    wanted = [path.resolve() for path in options.files or map(Path, ("src", "cli", "examples"))]
    entries = json.loads(Path("build/compile_commands.json").read_text())
    sources = {
        entry["file"]: own_flags(entry["command"])
        for entry in entries
        if any(Path(entry["file"]).resolve().is_relative_to(path) for path in wanted)
    }
    with tempfile.TemporaryDirectory() as folder:
        clang, common = compiler(Path(folder)), Path(folder, "common.hpp")
        common.write_text("".join(f"#include <{name}>\n" for name in COMMON_HEADERS.split()))
        precompile = ["-Iinclude", "-fpch-instantiate-templates", "-x", "c++-header"]
        subprocess.run([*clang, *precompile, common, "-o", f"{common}.pch"], check=True)

        def passes(source: str) -> bool:
            # Those that choose the C library's features must do so before any header.
            precompiled = (
                [] if "#define _XOPEN_SOURCE" in Path(source).read_text() else ["-include-pch", f"{common}.pch"]
            )
            command = [*clang, *precompiled, *sources[source], "-fsyntax-only", source]
            return subprocess.run(command, cwd="build", check=False).returncode == 0

        with ThreadPoolExecutor(options.jobs) as pool:
            passed = sum(pool.map(passes, sources))
    print(f"{passed} of {len(sources)} files compile for macOS {OLDEST_MACOS} on arm64")
    return 0 if 0 < passed == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
