"""Checks what a client names: sessions, levels and images."""

import base64
import re

from clawtrio.config import Config, agent_ids, no_such_agent, normalise_agent_id
from clawtrio.conversation import Image
from clawtrio.errors import UserError
from clawtrio.routing import agent_of_key, canonical_key
from clawtrio.runtime.turn.commands.parse import LEVELS
from clawtrio.tools.files import image_type

MAX_IMAGES = 10


def locate(config: Config, key: str, agent_id: str | None = None) -> tuple[str, str]:
    """The agent, which exists, and the key as it is stored."""
    stored = canonical_key(config, key, agent_id)
    if (owner := agent_of_key(stored)) not in agent_ids(config):
        raise no_such_agent(owner, agent_ids(config))
    if agent_id and owner != normalise_agent_id(agent_id):
        raise UserError(f"The session {stored} is not one of agent '{agent_id}'. Name only one of the two.")
    return owner, stored


def one_of(name: str, value: str, choices: tuple[str, ...]) -> str:
    if (word := value.strip().lower()) not in choices:
        raise UserError(f"invalid {name}: use one of {', '.join(choices)}")
    return word


def thinking_level(value: str | None) -> str | None:
    return one_of("thinking", value, LEVELS["think"]) if value else None


def images_of(contents: list[str]) -> tuple[Image, ...]:
    """Each is base64, or a data URL. The bytes decide the type, whatever the client calls them."""
    if len(contents) > MAX_IMAGES:
        raise UserError(f"There are too many attachments. Send at most {MAX_IMAGES}.")
    images = []
    for content in contents:
        data = "".join(re.sub(r"\Adata:[^,]{0,200},", "", content.strip()).split())
        try:
            mime_type = image_type(base64.b64decode(data, validate=True))
        except ValueError:
            mime_type = None
        if not mime_type:
            raise UserError("An attachment is not an image. Send PNG, JPEG, GIF or WebP, in base64.")
        images.append(Image(data, mime_type))
    return tuple(images)
