"""Files of a Bot API server run with `--local`, which answers `getFile` with a path on its own disk.

It keeps them in `<its folder>/<token>/<kind>/`. Only such a path is read, so the server cannot have any other
file of this machine shown to a model. The path holds the token, so no error may quote it.
"""

import os
from pathlib import Path

from clawtrio.channels.downloads import check_size
from clawtrio.files import open_plain

_PIECE_BYTES = 256 * 1024


def copy_local_file(file_path: str, token: str, target: Path, max_bytes: int) -> bool:
    """Blocks. False if the path is not one of this bot's files, or cannot be read here."""
    try:
        source = Path(os.path.realpath(file_path))
        # The server writes "~" where the file system allows no colon.
        if source.parent.parent.name not in (token, token.replace(":", "~")):
            return False
        file = open_plain(source)
    except (OSError, ValueError):
        return False
    with file, target.open("wb") as output:
        while piece := file.read(_PIECE_BYTES):
            check_size(output.tell() + len(piece), max_bytes)
            output.write(piece)
    return True
