"""Each Python program in the manual runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
]


@pytest.mark.parametrize("code", PROGRAMS)
def test_a_program_runs_and_prints(code, capsys):
    exec(code, {"__name__": "__main__"})
    assert capsys.readouterr().out
