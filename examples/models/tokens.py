#!/usr/bin/env python3
"""Usage: tokens.py FOLDER encode TEXT | tokens.py FOLDER decode < IDS

Turns text into the token ids of the model in FOLDER, and ids into text as they come. It needs the package tokenizers.
"""

import sys
from pathlib import Path

from tokenizers import Tokenizer


def main(arguments: list[str]) -> int:
    if (arguments[1:2], len(arguments)) not in ((["encode"], 3), (["decode"], 2)):
        print(__doc__, file=sys.stderr)
        return 2
    tokenizer = Tokenizer.from_file(str(Path(arguments[0], "tokenizer.json")))
    if arguments[1] == "encode":
        print(*tokenizer.encode(arguments[2]).ids)
        return 0
    waiting: list[int] = []
    for line in sys.stdin:
        waiting += map(int, line.split())
        text = tokenizer.decode(waiting)
        if not text.endswith("\N{REPLACEMENT CHARACTER}"):  # else a character's last bytes are still to come
            print(text, end="", flush=True)
            waiting.clear()
    print(tokenizer.decode(waiting))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
