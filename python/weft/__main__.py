"""The `weft` command, which a wheel carries beside the library."""

import os
import sys
from pathlib import Path


def main() -> None:
    command = Path(__file__).with_name("bin") / "weft"
    os.execv(command, [str(command), *sys.argv[1:]])


if __name__ == "__main__":
    main()
