"""Checks the parameters that several methods and routes share: session keys, levels and images."""

import base64
import re

from clawtrio.config import Config, agent_ids, no_such_agent, normalise_agent_id
from clawtrio.conversation import Image
from clawtrio.errors import UserError
from clawtrio.routing import canonical_key
from clawtrio.runtime.turn.commands.parse import LEVELS
from clawtrio.session_key import SessionKey
from clawtrio.tools.files import image_type

MAX_IMAGES = 10


def resolve_key(config: Config, text: str, agent_id: str | None = None) -> SessionKey:
    """The stored form of a session key as a client wrote it. Raises UserError unless its agent exists."""
    key = SessionKey.parse(canonical_key(config, text, agent_id))
    if key.agent_id not in agent_ids(config):
        raise no_such_agent(key.agent_id, agent_ids(config))
    if agent_id and key.agent_id != normalise_agent_id(agent_id):
        raise UserError(f"The session {key} is not one of agent '{agent_id}'. Name only one of the two.")
    return key


def one_of(name: str, value: str, choices: tuple[str, ...]) -> str:
    if (word := value.strip().lower()) not in choices:
        raise UserError(f"invalid {name}: use one of {', '.join(choices)}")
    return word


def thinking_level(value: str | None) -> str | None:
    return one_of("thinking", value, LEVELS["think"]) if value else None


def decode_images(contents: list[str]) -> tuple[Image, ...]:
    """Each content is base64 or a data URL. Its bytes decide its type, whatever the client declares."""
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
