import shutil
import subprocess

import pytest

from tests.fakes.speech import FakeSpeech
from tests.support.services import require
from tests.system.e2e.conftest import gateway, model  # noqa: F401


@pytest.fixture
def speech():
    with FakeSpeech() as server:
        yield server
        server.go_on.set()


@pytest.fixture(scope="session")
def record():
    """Real speech, as Opus in Ogg unless `form` says otherwise."""
    require(shutil.which("espeak-ng") and shutil.which("ffmpeg"), "espeak-ng with ffmpeg")

    def spoken(words, form="opus"):
        wav = subprocess.check_output(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", words])
        return subprocess.check_output(["ffmpeg", "-v", "error", "-i", "-", "-f", form, "-"], input=wav)

    return spoken
