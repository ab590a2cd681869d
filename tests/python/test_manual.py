"""The Python programs in the manual run. The blocks of one page make one program."""

import importlib.util
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = {
    page.stem: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_and_prints(page, tmp_path, monkeypatch, capsys):
    for module in ("matplotlib", "mpi4py", "torch"):
        if re.search(rf"^(import|from) {module}\b", PAGES[page], re.MULTILINE):
            pytest.importorskip(module)
    if "mpi4py" in PAGES[page] and not importlib.util.find_spec("weft._tiles"):
        pytest.skip("Weft was built without MPI or StarPU")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    Path("page.py").write_text(PAGES[page], encoding="utf-8")
    runpy.run_path("page.py", run_name="__main__")
    assert capsys.readouterr().out
    for picture in re.findall(r'savefig\("(.*?)"', PAGES[page]):
        assert Path(picture).stat().st_size > 0
