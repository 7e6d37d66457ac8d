"""A channel is one folder and one line in the registry."""

import re
from pathlib import Path

import clawtrio
from clawtrio.registry import CHANNELS

PACKAGE = Path(clawtrio.__file__).parent
SOURCES = {".py", ".pyi", ".pyx", ".js", ".html", ".css", ".md"}


def test_no_shared_file_but_the_registry_names_a_channel():
    """Comments, help texts and examples count too."""
    own_folders = [PACKAGE / "channels" / name for name in CHANNELS]
    # A whole word, or a whole part of a name such as `slack_id` or `SlackRoom`.
    name = re.compile(rf"(?:(?<![A-Za-z])|(?=[A-Z]))(?i:{'|'.join(CHANNELS)})(?![a-z])")
    naming = [
        str(path.relative_to(PACKAGE))
        for path in PACKAGE.rglob("*")
        if path.suffix in SOURCES
        and not any(map(path.is_relative_to, own_folders))
        and name.search(path.read_text("utf-8"))
    ]
    assert naming == ["registry.py"]
