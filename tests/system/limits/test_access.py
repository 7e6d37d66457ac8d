"""How much is remembered of strangers and of their groups."""

import pytest

from clawtrio.access import Pairing
from clawtrio.config import config_from_dict
from clawtrio.messages import Sender
from clawtrio.people.moves import with_move
from clawtrio.people.records import Records

WEEK_MS = 7 * 24 * 3600 * 1000


@pytest.mark.limit("Access: Rejected senders")
def test_rejected_senders(tmp_path):
    store = Pairing(tmp_path, "telegram", "default")
    for number in range(201):
        assert store.request(Sender(str(number)), 0)
        store.reject(store.requests(0)[0], 0)
    assert store.request(Sender("0"), 0)
    assert not store.request(Sender("1"), WEEK_MS - 1)
    assert store.request(Sender("1"), WEEK_MS)


@pytest.mark.limit("Access: Groups with a new id")
def test_groups_with_a_new_id(tmp_path):
    telegram = {"botToken": "1:a", "groups": {"-1": {}}}
    config = config_from_dict({"channels": {"telegram": telegram}}, environ={"HOME": str(tmp_path)})
    records = Records()
    for number in range(1, 1003):
        records = with_move(config, "telegram", f"-{number}", f"-90000{number}", records)
    assert list(records.moved.values()) == ["-1", *(f"-{number}" for number in range(3, 1003))]
