"""The roster sees each way in which its files can change, also once it has stopped reading them."""

import json
import time

from clawtrio.config import config_from_dict
from clawtrio.people.roster import Roster


def test_a_new_an_edited_and_a_deleted_pairing_file_take_effect_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("clawtrio.files.SETTLE_NS", 20_000_000)
    config = config_from_dict({}, environ={"HOME": str(tmp_path)})
    roster, file = Roster(config), config.paths.credentials_dir / "telegram-allowFrom.json"

    def approve(*ids):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"version": 1, "allowFrom": ids}))

    changes = [
        (lambda: approve("1"), ["1"]),
        (lambda: approve("2"), ["2"]),
        (file.unlink, []),
        (lambda: approve("3"), ["3"]),
    ]
    for change, paired in changes:
        time.sleep(0.05)
        assert roster.refresh() is roster.refresh()
        change()
        assert list(roster.refresh().paired["telegram", "default"]) == paired
