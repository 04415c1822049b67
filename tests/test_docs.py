"""The manual agrees with the code. Run this module to print the table of settings."""

import json
import re
from importlib import import_module
from pathlib import Path

import pytest
from pydantic import SecretStr

from stream_rec.cli.main import COMMANDS
from stream_rec.config.model import DIMENSIONS
from stream_rec.contracts.event_rules import DEFAULT_WEIGHTS, SYNONYMS
from stream_rec.contracts.messages import decode
from stream_rec.settings import Settings, StoredSettings, load_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def settings_table():
    lines = ["| Setting | Default | Kept | Meaning |", "|---|---|---|---|"]
    for name, field in Settings.model_fields.items():
        default = field.default.get_secret_value() if isinstance(field.default, SecretStr) else field.default
        shown = "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"
        kept = "fixed" if name in DIMENSIONS else "stored" if name in StoredSettings.model_fields else ""
        lines.append(f"| `{name}` | {shown} | {kept} | {field.description} |")
    return "\n".join(lines)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_every_command_and_setting_is_listed():
    page = (ROOT / "docs/commands.md").read_text()
    assert settings_table() in page
    assert [name for names in COMMANDS.values() for name in names if f"`{name.replace('_', '-')}" not in page] == []


def test_the_event_types_and_examples_are_true():
    page = ROOT / "docs/events.md"
    for name, weight in DEFAULT_WEIGHTS.items():
        cells = [f"`{name}`", str(weight or ""), ", ".join(f"`{other}`" for other in SYNONYMS.get(name, ()))]
        assert " ".join(f"| {cell}".strip() for cell in cells) in page.read_text()
    examples = "".join(blocks(page, "json")).splitlines()
    assert len([decode(line.encode()) for line in examples]) == 8


def test_every_toml_example_loads(tmp_path):
    examples = [text for page in PAGES for text in blocks(page, "toml")]
    assert len(examples) > 2
    for text in examples:
        (tmp_path / "example.toml").write_text(text)
        assert load_settings(tmp_path / "example.toml").model_fields_set


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_source_paths_exist(page):
    paths = re.findall(r"(?<![\w./-])(?:stream_rec|consumers|tests|benchmarks|deploy)/[\w./-]*", page.read_text())
    assert [path for path in paths if not (ROOT / path.rstrip(".")).exists()] == []


def test_the_examples_import_names_that_exist():
    imports = re.findall(r"from (stream_rec[\w.]*) import (.*)", "".join(page.read_text() for page in PAGES))
    assert len(imports) > 2
    for module, names in imports:
        assert [name for name in names.split(", ") if not hasattr(import_module(module), name)] == []


if __name__ == "__main__":
    print(settings_table())
