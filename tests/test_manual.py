"""The manual's generated pages, and the examples that it shows."""

import pytest
from recorded import ROOT
from reference import generated

EXAMPLES = ROOT / "docs" / "development" / "examples"


def test_the_generated_pages_are_current():
    pages = {path: text for path, text in generated().items() if path.endswith(".md")}  # The schema has its own test.
    stale = [path for path, text in pages.items() if (ROOT / path).read_text(encoding="utf-8") != text]
    assert not stale, "run: make reference"


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_the_guide_to_extending_shows_each_example_as_it_is(name):
    guide = (EXAMPLES.parent / "extending.md").read_text(encoding="utf-8")
    assert f"```python\n{(EXAMPLES / name).read_text(encoding='utf-8')}```" in guide
