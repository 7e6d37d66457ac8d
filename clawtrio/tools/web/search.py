"""`web_search`: which service answers, within what time, and the cache."""

from collections.abc import Awaitable, Callable
from functools import cached_property, partial

import trio

from clawtrio.config import Config, required
from clawtrio.config.cached import cached_per_config
from clawtrio.config.schema.tools import WebSearch
from clawtrio.net.http import HttpError
from clawtrio.ports import Bill
from clawtrio.tools.tool import Context, Tool, ToolError
from clawtrio.tools.web.cache import TextCache
from clawtrio.tools.web.search_services.service import SearchArguments, Service

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
MAX_QUERY_CHARACTERS = 400

Search = Callable[[WebSearch, Service, SearchArguments, Bill], Awaitable[str]]


@cached_per_config
def chosen_service(config: Config) -> Service | None:
    """None without a key or address. A provider that we do not know is kept, so that a call can say so."""
    settings = config.tools.web.search
    # Where each service's key or address is looked for. None stands for the environment.
    sources: dict[str, dict[str, str | None]] = {
        "brave": {"tools.web.search.apiKey": settings.api_key, "BRAVE_API_KEY": None},
        "searxng": {"tools.web.search.searxng.baseUrl": settings.searxng.base_url, "SEARXNG_BASE_URL": None},
        "perplexity": {
            "tools.web.search.perplexity.apiKey": settings.perplexity.api_key,
            "PERPLEXITY_API_KEY": None,
            "OPENROUTER_API_KEY": None,
        },
    }
    # Perplexity must be asked for by name: a key for OpenRouter's models is no consent to paid searches.
    for name in [settings.provider.lower()] if settings.provider else ["brave", "searxng"]:
        if name not in sources:
            return Service(name)
        for source, configured in sources[name].items():
            if value := (configured or config.environment.get(source, "")).strip():
                key, url = ("", value) if name == "searxng" else (value, "")
                return Service(name, key, url, source)
    return None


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

    @cached_property
    def _searches(self) -> dict[str, Search]:
        from clawtrio.tools.web.search_services import brave, perplexity, searxng

        return {
            "brave": partial(brave.search, self._brave_url),
            "perplexity": perplexity.search,
            "searxng": searxng.search,
        }

    async def _run(self, context: Context, arguments: SearchArguments) -> str:
        settings = context.config.tools.web.search
        service = chosen_service(context.config)
        if service is None or service.name not in self._searches:
            known = " or ".join(self._searches)
            raise ToolError(
                f"Web search is not set up for the provider {required(settings.provider)!r}. The owner must "
                f"set tools.web.search.provider to {known}, and give its key or address."
            )
        required(service.key or service.url)
        if not 0 < len(arguments.query.strip()) <= MAX_QUERY_CHARACTERS:
            raise ToolError(f"Give a query of 1 to {MAX_QUERY_CHARACTERS} characters.")
        key = (context.caller.session_key, arguments, settings)
        if (text := self._cache.get(key, settings.cache_ttl_minutes)) is not None:
            return text
        try:
            with trio.move_on_after(settings.timeout_seconds):
                async with context.paying(f"search/{service.name}") as bill:
                    text = await self._searches[service.name](settings, service, arguments, bill)
                self._cache.put(key, text, settings.cache_ttl_minutes)
                return text
        except HttpError as error:
            raise ToolError(f"The search failed: {error}.") from None
        raise ToolError(f"The search took more than {settings.timeout_seconds} s.")
