"""The manual's commands print what it says, its links lead somewhere, and it has every code."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

import tracer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples():
    for page in PAGES:
        for block in re.findall(r"```console\n(.*?)```", page.read_text("utf-8"), re.S):
            for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
                if command.startswith("trace ") and re.search("(samples|tests)/", command):
                    yield pytest.param(command, output, id=f"{page.name}: {command}")


@pytest.mark.parametrize(("command", "output"), list(examples()))
def test_an_example(trace, command, output, tmp_path, monkeypatch):
    if command.split()[1] in ("annotate", "extract", "verify"):  # `make quick` has no framework
        pytest.importorskip("onnxruntime")
    for folder in ("samples", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    result = trace(*shlex.split(command, comments=True)[1:])
    assert result.status != 2, result.err
    expected = re.sub(r"(?m)^\.\.\.\n", "...", output).rstrip() or "..."
    printed = result.out.rstrip() + "\n" * expected.endswith("\n...")
    assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), result.out


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_every_finding_code_is_explained():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "tracer").rglob("*.py"))
    made = set(re.findall(r"(?:\.report|\.fail|Notice|Finding|lint)\(\s*\"([a-z-]+)\"", source))
    from tracer.render.findings.codes import CODES
    from tracer.render.findings.errors import _SENTENCES

    cells = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/findings.md").read_text("utf-8"))
    explained = re.findall(r"`([a-z-]+)`", "".join(cells))
    assert sorted(explained) == sorted(CODES)
    assert len(made) > 20
    assert (made | set(_SENTENCES)) - CODES == set()


def test_the_python_session(monkeypatch):
    monkeypatch.chdir(ROOT)
    (text,) = re.findall(r"```pycon\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)
    session = doctest.DocTestParser().get_doctest(text, {"tracer": tracer}, "python.md", None, 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session).failed == 0
