"""The manual's links lead somewhere, the README reaches each page, and its config examples load."""

import re
from pathlib import Path

import pytest

from clawtrio.config import load_config
from tests.support.cli import clean_env, write_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_config_examples_load_without_a_warning(page, tmp_path):
    for example in re.findall(r"```json5\n(.*?)```", page.read_text(encoding="utf-8"), flags=re.DOTALL):
        text = re.sub(r"^//.*", "", example, flags=re.MULTILINE).strip()
        path = write_config(tmp_path, text if text.startswith("{") else f"{{{text}\n}}")
        for included in re.findall(r"[\w.]+\.json5", text):
            path.with_name(included).write_text("{}")
        variables = {name: f"value-of-{name}" for name in re.findall(r"\$\{(\w+)\}", text)}
        assert load_config(environ=clean_env(tmp_path, **variables)).warnings == (), example
