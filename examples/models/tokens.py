#!/usr/bin/env python3
"""Usage: tokens.py FOLDER encode TEXT | tokens.py FOLDER decode < IDS

Turns text into the token ids of the model in FOLDER, and ids into text as they come. It needs tokenizers 1.0 or later.
"""

import sys
from pathlib import Path

from tokenizers import Tokenizer


def main(arguments: list[str]) -> int:
    if (arguments[1:2], len(arguments)) not in ((["encode"], 3), (["decode"], 2)):
        print(__doc__, file=sys.stderr)
        return 2
    tokenizer = Tokenizer.from_file(str(Path(arguments[0], "tokenizer.json"))).compile()
    if arguments[1] == "encode":
        print(*tokenizer.encode(arguments[2]).ids)
        return 0
    stream = tokenizer.decode_stream()
    for line in sys.stdin:
        for token in line.split():
            print(stream.step(int(token)) or "", end="", flush=True)
    print()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
