import pytest
import trio

from clawtrio.config import config_from_dict
from clawtrio.journal.schema import open_for_writing
from clawtrio.runtime.inbound.ingress import AccountIngress
from clawtrio.supervise import Health


class InlineJournal:
    """Runs steps with no thread, which the mock clock would jump past."""

    def __init__(self, path):
        self.path = path
        self.db = open_for_writing(path)
        self.failure = None

    async def run(self, step, *args):
        await trio.lowlevel.cancel_shielded_checkpoint()
        return step(self.db, *args)

    async def sync(self):
        await trio.lowlevel.cancel_shielded_checkpoint()

    async def commit(self, step, *args):
        if self.failure:
            raise self.failure
        return await self.run(step, *args)


@pytest.fixture
def journal(tmp_path):
    journal = InlineJournal(tmp_path / "journal.sqlite3")
    yield journal
    journal.db.close()


@pytest.fixture
def configured(tmp_path):
    return lambda **sections: config_from_dict(sections, environ={"HOME": str(tmp_path)})


def ingress_of(core, channel):
    """The default account's, with no transcriber and no receipts."""
    parts = (core.snapshots, core.queue, core.lanes)
    return AccountIngress((channel, "default"), Health(), *parts, None, lambda work, addressed: None)
