import subprocess
import sys

CHECK = """
import sys
import clawtrio.gateway.server.websocket, clawtrio.net.websocket
assert "trio_websocket" in sys.modules
assert not {"importlib.metadata", "email.message"} & sys.modules.keys()

from clawtrio.net.trio_websocket import _stand_in
sys.modules["importlib.metadata"] = _stand_in
import importlib.metadata
assert importlib.metadata.version("trio") == sys.modules["trio"].__version__
from importlib.metadata import distribution, version
assert version("clawtrio") == distribution("clawtrio").version == clawtrio.__version__
assert sys.modules["importlib.metadata"] is not _stand_in
"""


def test_websockets_load_no_package_metadata_and_keep_it_from_nobody():
    done = subprocess.run([sys.executable, "-c", CHECK], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
