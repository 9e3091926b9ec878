"""Every Python example in the manual runs, a page at a time, and every link resolves."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [*filter(extract_examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for index, code in enumerate(extract_examples(page), 1):
        exec(compile(code, f"{page.name}, example {index}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.parametrize(
    "name",
    [
        "data.ceiling:optimal_predict",
        "data.predictions:prediction_table",
        "data.scores:score_predictions",
        "plots.attention:plot_attention",
        "plots.confusion:plot_confusion",
        "plots.images:plot_images",
        "plots.intervals:plot_intervals",
        "plots.training:plot_history",
    ],
)
def test_import_paths_of_released_manuals_resolve(name):
    assert callable(pkgutil.resolve_name(f"ivts_gpu.{name}"))
