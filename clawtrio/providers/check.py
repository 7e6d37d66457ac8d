"""Tries a key or a model with one real, tiny request."""

from collections.abc import Awaitable, Callable

import msgspec
import trio

from clawtrio.config import Config
from clawtrio.conversation import ModelInfo, ModelRequest, Text, UserMessage
from clawtrio.net.http import HttpClient
from clawtrio.ports import ModelError, ModelFault
from clawtrio.providers.catalog import EMBEDDED
from clawtrio.providers.local import local_models
from clawtrio.providers.models import Models

SECONDS = 60
EMBEDDED_SECONDS = 600
# Room for a reasoning model, which OpenAI refuses when it cannot finish.
_REQUEST = ModelRequest("", (UserMessage((Text("Reply with the one word OK."),), 0),), max_tokens=256)


class Checked(msgspec.Struct, frozen=True):
    """The result of a check. It passed if there is no `fault`."""

    # None where the model could not even be named.
    model: ModelInfo | None
    fault: ModelFault | None = None
    # The cause and the fix, with no secret.
    problem: str | None = None


class _NullSink:
    def begin(self) -> None:
        pass

    def text(self, delta: str) -> None:
        pass


async def _ignore_progress(status: str) -> None:
    pass


async def check_model(
    config: Config,
    agent_id: str,
    ref: str | None = None,
    *,
    key: str | None = None,
    on_progress: Callable[[str], Awaitable[None]] = _ignore_progress,
) -> Checked:
    """By default, the agent's own model and first key. No fallback is tried, and nothing is stored.

    The embedded model is downloaded first if need be, and `on_progress` is called as that goes on.
    """
    info = None
    async with HttpClient() as http, local_models() as local:
        models = Models(config, http, local)
        try:
            model = await models.for_trial(agent_id, ref, key)
            info = model.info
            await models.wait_until_ready(agent_id, ref, on_progress)
            with trio.move_on_after(EMBEDDED_SECONDS if info.provider == EMBEDDED else SECONDS):
                await model.complete(_REQUEST, _NullSink())
                return Checked(info)
            return Checked(info, "timeout", f"{info.ref} did not answer in time. Check the network.")
        except ModelError as error:
            return Checked(info, error.fault, str(error))
    raise AssertionError("the nursery swallowed a cancellation")
