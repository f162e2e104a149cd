"""The examples and the docs' Python blocks run, links resolve, and the reference is complete."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastboot as fb
from fastboot.intervals.registry import METHODS
from fastboot.metrics.registry import METRICS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_AND_OUTPUT = r"```python\n(.*?)```(?:\s*```text\n(.*?)```)?"
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]\d+)?")


def extract_python_code(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example_runs_and_saves_its_figure(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(example)
    plt.close("all")
    assert capsys.readouterr().out
    assert ("savefig" in example.read_text("utf-8")) == (tmp_path / f"{example.stem}.png").exists()


@pytest.mark.parametrize(
    "page", list(filter(extract_python_code, PAGES)), ids=lambda page: page.stem
)
def test_page_code_prints_the_documented_output(page, capsys):
    namespace = {"__name__": "__main__"}
    for code, documented in re.findall(CODE_AND_OUTPUT, page.read_text("utf-8"), re.DOTALL):
        exec(compile(code, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if documented:
            assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", documented).split()
            actual, expected = (
                list(map(float, NUMBER.findall(text))) for text in (printed, documented)
            )
            # Releases of scikit-learn and of BLAS differ in the last digits.
            assert actual == pytest.approx(expected, rel=0.02, abs=0.002)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_reference_lists_every_public_name_and_metric():
    reference, choosing = (
        (ROOT / "docs" / name).read_text("utf-8") for name in ("api.md", "choosing.md")
    )
    assert [name for name in fb.__all__ if name not in reference or not getattr(fb, name)] == []
    stems = {
        re.sub(r"^neg_|_macro|_micro|_weighted|_samples|_per_class", "", name) for name in METRICS
    }
    assert [name for name in stems if f"`{name}`" not in choosing] == []


def test_architecture_page_method_works_once_registered(monkeypatch):
    namespace = {"__name__": "__main__"}
    exec(extract_python_code(ROOT / "docs" / "architecture.md"), namespace)
    monkeypatch.setitem(METHODS, "bias_adjusted", namespace["BiasAdjusted"]("bias_adjusted"))
    result = fb.compare_samples(range(9), range(0, 40, 2), "std", method="bias_adjusted")
    assert (result.low + result.high) / 2 == pytest.approx(result.estimate - result.bias)
    assert (result.method, result.p_value < 0.05) == ("bias_adjusted", result.low > 0)
