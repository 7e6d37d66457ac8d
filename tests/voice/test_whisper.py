"""Real speech through a real model. PyTorch is too slow to install for CI: docs/voice.md has the command."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.system.e2e.chats import echo

PYTHON = os.environ.get("TEST_WHISPER_PYTHON")
DOWNLOAD = """from huggingface_hub import snapshot_download
print(snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "*.txt", "*.safetensors"]))"""


@pytest.mark.skipif(not PYTHON, reason="TEST_WHISPER_PYTHON is not set")
@pytest.mark.timeout(600)
def test_whisper_hears_the_agents_name_in_a_group(gateway, bot, model, record):
    weights = subprocess.check_output([PYTHON, "-c", DOWNLOAD], text=True).strip()
    args = [str(Path(__file__).with_name("whisper.py")), weights, "{{MediaPath}}"]
    model.respond = echo
    gateway.start(
        tools={"media": {"audio": {"models": [{"command": PYTHON, "args": args, "timeoutSeconds": 300}]}}},
        channels={"telegram": {"groups": {"-1001": {"requireMention": True}}}},
        messages={"groupChat": {"mentionPatterns": ["computer"]}},
    )

    bot.group(-1001, 1001, voice=bot.upload(record("Hello computer. What is the weather like today?")))

    (reply,) = bot.wait_for_texts(-1001, 1, timeout=300)
    print(reply)
    assert "what is the weather like today" in reply.lower()
