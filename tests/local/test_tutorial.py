"""docs/tutorial.md, from its first step up to the one that needs the reader's own servers."""

import csv
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness import environment, free_port, ready, running
from tests.programs import program

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
STEPS = PAGE[PAGE.index("## 1. ") : PAGE.index("## 11. ")]
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
"""A code block, with the name of the file that the reader is told to save it as."""
COMMAND = re.compile(r"^\$ (.*\n(?:(?:(?<=\\\n)|(?= {4}\{\")).*\n)*)", re.MULTILINE)
"""A command goes on after a backslash, and over the entries of a JSON list."""
VARYING = re.compile(r'\b\d{10}\b|"(?:next_cursor|list_id)": ".*"|"score": .*')
FIGURE = re.compile(r"\b\d\.\d{4}\b")


def comparable(output, folder):
    """The page promises each item's category. Which of its items comes first depends on how the replay was batched."""
    with (folder / "items.csv").open() as file:
        for row in csv.DictReader(file):
            output = re.sub(rf"\b{row['item_id']}\b", row["category"], output, flags=re.IGNORECASE)
    return "".join(FIGURE.sub("FIGURE", VARYING.sub("VARYING", output)).split())


def figures(output):
    return [float(figure) for figure in FIGURE.findall(output)]


def check_console(block, folder, port):
    script = "".join(COMMAND.findall(block)).replace(":8000", f":{port}")
    variables = environment() | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = subprocess.check_output(["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=variables, text=True)
    shown = COMMAND.sub("", block)
    assert comparable(printed, folder) == comparable(shown, folder), script
    assert figures(printed) == pytest.approx(figures(shown), abs=0.05)


def test_each_step_prints_what_the_page_shows(tmp_path):
    program("curl")
    port, blocks = free_port(), BLOCK.findall(STEPS)
    assert {language for _, language, _ in blocks} == {"python", "toml", "sh", "console"}
    with ExitStack() as first_shell:
        for name, language, block in blocks:
            if language == "console":
                check_console(block, tmp_path, port)
            elif language == "sh":
                first_shell.close()
                stack = first_shell.enter_context(running(*block.split()[1:], "--port", port, cwd=tmp_path))
                first_shell.enter_context(ready(stack, port))
            else:
                (tmp_path / name).write_text(block)
