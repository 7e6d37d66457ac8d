"""The two audio calls of the OpenAI API, which many other servers offer too. Failures are UserError."""

from collections.abc import Mapping

import msgspec
import trio
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.clock import now_ms
from clawtrio.config import Agent, Config
from clawtrio.config.schema.models import Provider
from clawtrio.config.variables import required
from clawtrio.errors import UserError
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.multipart import FilePart, Upload, multipart
from clawtrio.ports import ModelError
from clawtrio.providers import agent_files, catalog, choice, faults
from clawtrio.providers.keys import keys_for

OPENAI_URL = catalog.PROVIDERS["openai"].base_url
GROQ_URL = "https://api.groq.com/openai/v1"
MAX_ANSWER_BYTES = 16 * 1024 * 1024
RETRY_SECONDS = (1, 4)


class Server(msgspec.Struct, frozen=True):
    """A server that offers the audio calls, with its key."""

    base_url: str
    key: str = ""
    headers: Mapping[str, str] = {}

    def __repr__(self) -> str:
        return "Server()"  # Every field may hold a secret.


class _Transcription(msgspec.Struct, frozen=True):
    text: str


async def server_of(config: Config, agent: Agent, name: str, base_url: str | None = None) -> Server:
    """A model provider, with the key that this agent would use for it."""
    name = name.lower()
    try:
        files = await trio.to_thread.run_sync(agent_files.refresh, agent.id, agent.agent_dir, None)
    except ModelError as error:
        raise UserError(str(error)) from None
    provider = choice.providers(config, files).get(name)
    is_groq = name == "groq" and not provider
    if is_groq:
        provider = Provider(base_url=GROQ_URL, api_key=config.environment.get("GROQ_API_KEY"))
    if not (provider or base_url):
        raise UserError(
            f'There is no provider "{name}". Describe it in models.providers.{name}, '
            "with a baseUrl that speaks the OpenAI API."
        )
    provider = replace(provider or Provider(base_url=""), **({"base_url": base_url} if base_url else {}))
    key = keys_for(config, files.profiles, name, provider, now_ms())[0].secret
    if is_groq and not (key or base_url):
        raise UserError("There is no key for groq. Set GROQ_API_KEY.")
    return Server(provider.base_url, key, provider.headers)


async def transcribe(http: HttpClient, server: Server, file: FilePart, fields: Mapping[str, str]) -> str:
    answer = await _post(http, server, "transcriptions", await multipart({**fields, "file": file}))
    try:
        return jsonio.decode(answer, _Transcription).text
    except msgspec.DecodeError:
        raise UserError("The server's answer holds no transcript. Check the baseUrl.") from None


async def speak(http: HttpClient, server: Server, fields: Mapping[str, str]) -> bytes:
    return await _post(http, server, "speech", jsonio.dumps(fields))


async def _post(http: HttpClient, server: Server, call: str, body: bytes | Upload) -> bytes:
    """The caller bounds the time."""
    given = {name.lower(): required(value) for name, value in server.headers.items()}
    headers = {"content-type": "application/json"} if isinstance(body, bytes) else {}
    if server.key:
        headers["authorization"] = f"Bearer {required(server.key)}"
    url = f"{required(server.base_url).strip().rstrip('/')}/audio/{call}"
    for pause in (*RETRY_SECONDS, None):
        try:
            response = await http.request(
                "POST",
                url,
                headers=headers | given,
                body=body,
                timeout=float("inf"),
                max_bytes=MAX_ANSWER_BYTES,
            )
        except HttpError as error:
            problem, is_transient = str(error), error.fault in ("unreachable", "dropped")
        else:
            if response.status == 200:
                return response.body
            failure = faults.from_response(response.status, response.body, None)
            problem = f"The server answered with status {response.status}: {failure.detail}"
            is_transient = failure.fault in ("rate_limit", "server")
        if pause is None or not is_transient:
            break
        await trio.sleep(pause)
    raise UserError(faults.redact(problem, [server.key, *given.values()]))
