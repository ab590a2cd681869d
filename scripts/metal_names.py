"""Checks the selectors and constants that Weft's Metal plug-in uses against those of Apple's metal-cpp.

Start it in the project's root. The plug-in is type-checked against our own declarations in tests/stand_ins/include,
and this shows that those are Apple's.
"""

import argparse
import re
import subprocess
import sys
import zipfile
from pathlib import Path

CLANG = ["clang++-19", "-std=c++20", "-fobjc-runtime=macosx", "-fobjc-arc", "-D__MAC_15_0", "-Isrc"]
CLANG += ["-Itests/stand_ins/include", "src/backends/metal/layer.mm", "-o", "-"]
# The language itself sends these, and metal-cpp has no use for them.
LANGUAGE = {"new", "objectAtIndexedSubscript:", "stringWithUTF8String:"}


def output_of(*options: str) -> str:
    return subprocess.check_output([*CLANG, *options], text=True)


def constants(text: str, prefix: str) -> dict[str, str]:
    """The enumerators' values, as they are written."""
    bodies = re.findall(r"(?:enum|_MTL_ENUM|_MTL_OPTIONS)\b[^{;]*\{([^}]*)\}", text)
    return {name: value for body in bodies for name, value in re.findall(rf"\b{prefix}(\w+) = ([^,]+)", body)}


def number(expression: str) -> int:
    """Of a sum of shifted numbers, as in `(2 << 16) + 3`."""
    terms = [term.strip("() \n").partition("<<") for term in expression.split("+")]
    return sum(int(digits, 0) << int(shift or 0) for digits, _, shift in terms)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="of mlx-metal, which carries metal-cpp")
    with zipfile.ZipFile(parser.parse_args().wheel) as wheel:
        apples = "".join(wheel.read(name).decode() for name in wheel.namelist() if re.search(r"metal_cpp/.*pp$", name))
    known = set(re.findall(r'_PRIVATE_DEF_SEL\(\w+,\s*"([^"]+)"', apples)) | LANGUAGE
    selectors = re.findall(r'@OBJC_METH_VAR_NAME_\S* = .* c"(.+)\\00"', output_of("-S", "-emit-llvm"))
    faults = [f"Apple has no selector {name}" for name in selectors if name not in known]

    theirs, ours = constants(apples, ""), constants(output_of("-E"), "MTL")
    for name, value in ours.items():
        if name not in theirs or number(theirs[name]) != number(value):
            faults.append(f"MTL{name} is {theirs.get(name, 'unknown')} to Apple, and not {value}")
    print("\n".join(faults) or f"{len(selectors)} selectors and {len(ours)} constants agree with metal-cpp")
    return 0 if selectors and ours and not faults else 1


if __name__ == "__main__":
    sys.exit(main())
