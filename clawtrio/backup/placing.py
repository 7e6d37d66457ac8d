"""Where each root of a backup goes. The archive can choose only visible places inside the home."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from clawtrio.backup.manifest import Manifest, Root, contains
from clawtrio.config import Paths
from clawtrio.config.paths import usual_workspace
from clawtrio.errors import UserError


def destinations(manifest: Manifest, paths: Paths, chosen: Mapping[str, Path]) -> list[Path]:
    """One for each root. `chosen` is what the user gave with --place."""
    movable = [root.path for root in manifest.roots if root.role == "other"]
    if unknown := chosen.keys() - movable:
        raise UserError(f"--place cannot move {min(unknown)}. It moves: {', '.join(movable) or 'nothing'}.")
    found = [chosen.get(root.path) or _default_place(root, manifest, paths) for root in manifest.roots]
    if open_ones := [root.path for root, place in zip(manifest.roots, found, strict=True) if not place]:
        raise UserError(
            "The backup holds places that are hidden or outside the home. Say where each is to go, "
            "which may be where it was:" + "".join(f"\n  --place {path}=PATH" for path in open_ones)
        )
    places = [place for place in found if place]
    real = [place.resolve() for place in places]
    uses = Counter(real)
    for root, place in zip(manifest.roots, real, strict=True):
        others = [paths.home.resolve(), *([] if root.role == "state" else real[:1])]
        if uses[place] > 1 or any(contains(place, other) for other in others):
            raise UserError(
                f"{root.path} would go to {place}, which holds the home, the state directory or another "
                "part of the backup. Give it a place of its own."
            )
    return places


def _default_place(root: Root, manifest: Manifest, paths: Paths) -> Path | None:
    match root.role:
        case "state":
            return paths.state_dir
        case "config":
            return paths.config_file
        case "credentials":
            return paths.credentials_dir
        case "workspace":
            return usual_workspace(paths)
    if not contains(manifest.home, root.path):
        return None
    relative = Path(root.path).relative_to(manifest.home)
    # Hidden folders are where other programs look for keys and for commands to run.
    return None if str(relative).startswith(".") else paths.home / relative
