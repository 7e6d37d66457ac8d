"""Keeps a node connected to its gateway until it is stopped."""

import logging
import signal

import msgspec
import trio

from clawtrio.config import Config
from clawtrio.errors import CannotStart
from clawtrio.gateway.auth.connect import ConnectAuth
from clawtrio.gateway.nodes.selection import ID_CHARS
from clawtrio.net.backoff import backoff
from clawtrio.net.errors import HttpError
from clawtrio.net.http import HttpClient
from clawtrio.net.websocket import open_websocket
from clawtrio.node.commands import CommandRunner
from clawtrio.node.connection import Connection, Rejected
from clawtrio.node.credentials import Credentials
from clawtrio.protocol import Failure

log = logging.getLogger(__name__)

MAX_DELAY_SECONDS = 30
# Retries are quick during pairing, since someone is waiting to see the node connect.
PAIRING_DELAY_SECONDS = 2
STABLE_SECONDS = 10


class NodeHost:
    """The node's main loop: connect, serve, and reconnect with back-off."""

    def __init__(self, config: Config, url: str, secret: str | None, name: str) -> None:
        self._url = url
        self._secret = secret
        self._name = name
        self._credentials = Credentials(config.paths.state_dir)
        self._runner = CommandRunner(config)
        self._last_problem = ""

    async def run(self) -> None:
        """Until SIGTERM or Ctrl-C. Raises CannotStart where trying again cannot help."""
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with HttpClient() as http, trio.open_nursery() as nursery:
                nursery.start_soon(self._stay_connected, http)
                await anext(signals)
                nursery.cancel_scope.cancel()

    async def _stay_connected(self, http: HttpClient) -> None:
        failures = 0
        while True:
            started, delay = trio.current_time(), None
            try:
                await self._connect_and_serve(http)
            except Rejected as rejected:
                problem, delay = _explain_rejection(rejected.failure)
            except HttpError as error:
                if error.fault == "request":
                    raise CannotStart("The address cannot be read. Write it as ws://HOST:PORT.") from None
                problem = f'No gateway: {error}. Is it running, with gateway.bind "lan"? Will keep trying'
            except msgspec.DecodeError as error:
                problem = f"What answers at this address is not a gateway ({error}). Will keep trying"
            if problem != self._last_problem:
                log.warning("%s", problem)
                self._last_problem = problem
            failures = 1 if trio.current_time() - started > STABLE_SECONDS else failures + 1
            await trio.sleep(delay or backoff(failures, 1, MAX_DELAY_SECONDS))

    async def _connect_and_serve(self, http: HttpClient) -> None:
        token = await trio.to_thread.run_sync(self._credentials.token)
        # The gateway takes the token or the secret, so a stale token costs no failed attempt.
        auth = ConnectAuth(token=token or self._secret, password=self._secret)
        async with open_websocket(http, self._url) as socket:
            connection = Connection(socket, self._runner)
            node_id = await connection.log_in(self._name, self._credentials, auth)
            log.info("Connected as the node %s (%s)", self._name, node_id[:ID_CHARS])
            self._last_problem = ""
            await connection.serve()


def _explain_rejection(failure: Failure) -> tuple[str, float | None]:
    """What to log, and how long to wait if not as usual."""
    if failure.message == "pairing required" and isinstance(failure.details, dict):
        hint = f"clawtrio nodes approve {failure.details.get('requestId')}"
        return f"Waiting to be paired. On the gateway's machine, run: {hint}", PAIRING_DELAY_SECONDS
    if failure.message.startswith("unauthorized: gateway"):
        raise CannotStart(
            "The gateway has no valid token for this node, and its secret is missing or wrong. "
            "Put the gateway's secret in CLAWDBOT_GATEWAY_TOKEN."
        )
    if failure.message == "device signature expired":
        return "This clock and the gateway's differ by over 10 minutes. Set them. Will keep trying", None
    return f"The gateway refuses this node: {failure.message!r}. Will keep trying", None
