"""The links between the pages of the manual."""

import re
from urllib.parse import unquote

import pytest
from support.harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def without_code_blocks(page):
    return re.sub(r"^ *(`{3,}).*?^ *\1$", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them: punctuation goes, blanks become dashes, and a repeat is numbered."""
    seen = []
    for heading in re.findall(r"^#+ (.+)", without_code_blocks(page), re.M):
        text = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", heading)
        anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
        yield f"{anchor}-{seen.count(anchor)}" if anchor in seen else anchor
        seen.append(anchor)


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", without_code_blocks(page))
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)", prose):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            yield link
        elif anchor and target.suffix == ".md" and anchor not in anchors(target):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("# Top\n## With `--json`\n## Top\n```sh\n# comment\n```\n")
    good = ["other.md", "other.md#with---json", "other.md#top-1", "#here", "https://example.org/a"]
    bad = ["gone.md", "other.md#comment", "other.md#top-2", "#top"]
    page = tmp_path / "page.md"
    page.write_text("# Here\n`f[0](x)` " + " ".join(f"[`a`]({link})" for link in good + bad))
    assert list(broken_links(page)) == bad


def test_every_page_that_the_code_names_exists():
    files = [path for folder in ("src", "scripts", "python") for path in (ROOT / folder).rglob("*")]
    named = {
        name.decode()
        for path in files
        if path.is_file()
        for name in re.findall(rb"\bdocs/[\w/-]+\.md", path.read_bytes())
    }
    assert "docs/commands.md" in named
    assert [name for name in named if not (ROOT / name).exists()] == []
