"""Every Python block of the README and the manual runs, and prints what the page shows."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from identframe.cli import app

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(
    r"^```(python|console)(?: title=\"(\S+)\")?\n(.*?)^```\n(?:\s*^```text\n(.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def assert_shown(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), printed


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text())],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, title, code, shown in BLOCK.findall(page.read_text()):
        if kind == "console":
            for command, output in re.findall(r"^\$ identframe (.*)\n([^$]*)", code, re.M):
                done = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
                assert done.exit_code < 2, done.stderr
                assert_shown(output or "...", done.stdout)
            continue
        if title:
            Path(title).write_text(code)
        exec(compile(code, page.name, "exec"), names)
        assert_shown(shown or "...", capsys.readouterr().out)


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda script: script.name
)
def test_example(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
