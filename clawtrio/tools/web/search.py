"""`web_search`, through Brave's results or Perplexity's answers."""

import html
import re
from typing import Literal, TypeVar
from urllib.parse import urlencode

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.config import Config, required
from clawtrio.net.http import HttpClient, HttpError, Response
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError
from clawtrio.tools.web.cache import TextCache

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
PERPLEXITY_URL = "https://api.perplexity.ai"
OPENROUTER_URL = "https://openrouter.ai/api/v1"
MAX_QUERY_CHARACTERS = 400
MAX_RESULTS = 20
_MAX_RESPONSE_BYTES = 2 * 1024 * 1024
_PERIODS = {"pd": "day", "pw": "week", "pm": "month", "py": "year"}

T = TypeVar("T")


class SearchArguments(Arguments, frozen=True):
    query: str
    count: int | None = None
    country: str | None = None
    search_lang: str | None = msgspec.field(default=None, name="search_lang")
    freshness: Literal["pd", "pw", "pm", "py"] | None = None


class _Hit(msgspec.Struct, frozen=True):
    url: str
    title: str | None = None
    description: str | None = None
    age: str | None = None


class _Hits(msgspec.Struct, frozen=True):
    results: tuple[_Hit, ...] = ()


class _BraveReply(msgspec.Struct, frozen=True):
    type: Literal["search"]
    # Absent when nothing was found.
    web: _Hits | None = None


class _Annotation(msgspec.Struct, frozen=True):
    url_citation: _Hit | None = None


class _Message(msgspec.Struct, frozen=True):
    content: str | None = None
    annotations: tuple[_Annotation, ...] | None = None


class _Choice(msgspec.Struct, frozen=True):
    message: _Message


class _Answer(msgspec.Struct, frozen=True):
    choices: tuple[_Choice, ...]
    citations: tuple[str, ...] | None = None
    search_results: tuple[_Hit, ...] | None = None


class Service(msgspec.Struct, frozen=True):
    """A search provider, with its key."""

    name: str
    key: str
    # Where the key came from, to tell the owner when it is refused.
    key_source: str


def chosen_service(config: Config) -> Service | None:
    """None without a key. A provider that we do not know is kept, so that a call can say so."""
    settings = config.tools.web.search
    name = settings.provider.lower()
    if name == "brave":
        keys = {"tools.web.search.apiKey": settings.api_key, "BRAVE_API_KEY": None}
    elif name == "perplexity":
        keys = {"tools.web.search.perplexity.apiKey": settings.perplexity.api_key}
        keys |= {"PERPLEXITY_API_KEY": None, "OPENROUTER_API_KEY": None}
    else:
        return Service(name, "", "")
    for source, configured in keys.items():
        if key := (configured or config.environment.get(source, "")).strip():
            return Service(name, key, source)
    return None


def perplexity_endpoint(config: Config, service: Service) -> tuple[str, str]:
    """The URL and the model's name there."""
    settings = config.tools.web.search.perplexity
    direct = service.key_source == "PERPLEXITY_API_KEY" or service.key.startswith("pplx-")
    base = (required(settings.base_url) or (PERPLEXITY_URL if direct else OPENROUTER_URL)).rstrip("/")
    model = required(settings.model) or "perplexity/sonar-pro"
    return f"{base}/chat/completions", model.removeprefix("perplexity/") if base == PERPLEXITY_URL else model


class Searcher:
    """The `web_search` tool, with its cache."""

    def __init__(self, brave_url: str) -> None:
        self._brave_url = brave_url
        self._cache = TextCache()
        self.tool = Tool(
            "web_search",
            "Search the web. freshness: past day, week, month or year.",
            SearchArguments,
            self._run,
            lambda context: context.config.tools.web.search.enabled and bool(chosen_service(context.config)),
        )

    async def _run(self, context: Context, arguments: SearchArguments) -> str:
        config, settings = context.config, context.config.tools.web.search
        service = chosen_service(config)
        if service is None or not service.key:
            raise ToolError(
                f"Web search is not set up for the provider {required(settings.provider)!r}. "
                "The owner must set tools.web.search.provider to brave or perplexity, and give its key."
            )
        required(service.key)
        if not 0 < len(arguments.query.strip()) <= MAX_QUERY_CHARACTERS:
            raise ToolError(f"Give a query of 1 to {MAX_QUERY_CHARACTERS} characters.")
        key = (context.caller.session_key, arguments, settings)
        if (text := self._cache.get(key, settings.cache_ttl_minutes)) is not None:
            return text
        search = self._brave if service.name == "brave" else _perplexity
        try:
            with trio.move_on_after(settings.timeout_seconds):
                self._cache.put(key, text := await search(config, service, arguments))
                return text
        except HttpError as error:
            raise ToolError(f"The search failed: {error}.") from None
        raise ToolError(f"The search took more than {settings.timeout_seconds} s.")

    async def _brave(self, config: Config, service: Service, arguments: SearchArguments) -> str:
        count = min(max(arguments.count or config.tools.web.search.max_results, 1), MAX_RESULTS)
        parameters = {
            "q": arguments.query.strip(),
            "count": count,
            "country": (arguments.country or "").strip().upper(),
            "search_lang": (arguments.search_lang or "").strip().lower(),
            "freshness": arguments.freshness,
            "text_decorations": "false",
        }
        url = f"{self._brave_url}?{urlencode({name: value for name, value in parameters.items() if value})}"
        reply = await _ask(config, service, url, {"x-subscription-token": service.key}, None, _BraveReply)
        hits = reply.web.results[:count] if reply.web else ()
        lines = [(_plain(hit.title), hit.url, hit.age, _plain(hit.description)) for hit in hits]
        return "\n\n".join("\n".join(filter(None, hit)) for hit in lines) or "Nothing was found."


def _plain(text: str | None) -> str:
    return html.unescape(re.sub("</?strong>", "", (text or "")[:1000]))


async def _perplexity(config: Config, service: Service, arguments: SearchArguments) -> str:
    url, model = perplexity_endpoint(config, service)
    body: dict[str, object] = {"model": model, "messages": [{"role": "user", "content": arguments.query}]}
    if arguments.freshness:
        body["search_recency_filter"] = _PERIODS[arguments.freshness]
    headers = {"authorization": f"Bearer {service.key}", "content-type": "application/json"}
    answer = await _ask(config, service, url, headers, jsonio.dumps(body), _Answer)
    message = answer.choices[0].message if answer.choices else _Message()
    if not message.content:
        raise ToolError("The search service gave an empty answer. Try again, or with other words.")
    # Perplexity lists its sources in one of two fields; OpenRouter, as annotations.
    hits = answer.search_results or [note.url_citation for note in message.annotations or ()]
    sources = answer.citations or [hit.url for hit in hits if hit]
    listing = "\n".join(f"[{number}] {source}" for number, source in enumerate(sources, 1))
    return f"{message.content}\n\n{listing}".strip()


async def _ask(
    config: Config, service: Service, url: str, headers: dict[str, str], body: bytes | None, shape: type[T]
) -> T:
    async with HttpClient() as client:
        for last_try in (False, True):
            response = await client.request(
                "POST" if body else "GET",
                url,
                headers={"accept": "application/json", **headers},
                body=body,
                timeout=config.tools.web.search.timeout_seconds,
                max_bytes=_MAX_RESPONSE_BYTES,
            )
            if response.status != 429 or last_try:
                break
            # Brave's smallest plan allows one request a second, and models search in bursts.
            await trio.sleep(1.1)
    if response.status != 200:
        raise ToolError(_refusal(service, response))
    try:
        return jsonio.decode(response.body, shape)
    except msgspec.DecodeError:
        raise ToolError(f"The answer from {service.name} is not a search result.") from None


def _refusal(service: Service, response: Response) -> str:
    detail = response.body.decode(errors="replace").replace(service.key, "<key>")
    # Brave answers a wrong key with 422.
    if response.status in (401, 403) or "SUBSCRIPTION_TOKEN_INVALID" in detail:
        return f"{service.name} refused the key. The owner must check {service.key_source}."
    if response.status in (402, 429):
        return f"The rate limit or quota at {service.name} is used up. Try again later."
    return f"{service.name} answered with status {response.status}: {' '.join(detail[:500].split())}"
