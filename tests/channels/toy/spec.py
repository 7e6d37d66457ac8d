"""People are `~name`, a direct chat is `dm/~name`, and the config lists groups under `rooms`."""

import re
from collections.abc import Mapping

from clawtrio.config.channel_type import AccessSettings, ChannelType, Credential, Question, Wizard
from clawtrio.config.rooms import Groups, RoomRules
from clawtrio.config.schema.base import Trimmed
from clawtrio.config.schema.channels import Account, Room
from clawtrio.messages import Address


class ToyAccount(Account, frozen=True, kw_only=True):
    server: Trimmed = ""
    token: Trimmed | None = None
    rooms: Mapping[str, Room] = {}


class ToyType(ChannelType[ToyAccount]):
    label = "Toy"
    adapter = "tests.channels.toy.channel:open_account"
    wizard = Wizard(
        summary="a toy",
        questions=(Question("server", "Server address", secret=False), Question("token", "Toy token")),
        owner_pattern=r"~\w+",
        owner_format="a name after ~",
    )
    account = ToyAccount
    credentials = (Credential("token", "TOY_TOKEN"),)
    person_id = re.compile(r"~\w+")
    max_text_length = 500

    def dm_address(self, account_id, person_id):
        return Address(self.name, account_id, f"dm/{person_id}")

    def dm_person(self, address):
        return address.chat_id.removeprefix("dm/")

    def access(self, account):
        rules = {key: RoomRules.of(f"rooms.{key}", room) for key, room in account.rooms.items()}
        return AccessSettings(rooms=Groups(rules, "rooms"))


TOY = ToyType("toy")
