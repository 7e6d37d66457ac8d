"""Which models an agent uses, and how each is reached. Plain functions of its config and its files."""

import logging
import re
from collections.abc import Iterable, Mapping
from typing import Literal, TypeVar

import msgspec
from msgspec.structs import replace

from clawtrio.config.agents import Agent
from clawtrio.config.cached import cached_per_config
from clawtrio.config.schema.models import ModelCost, ModelDefinition, Provider
from clawtrio.config.schema.root import Config
from clawtrio.config.transcribers import transcribers
from clawtrio.config.variables import required
from clawtrio.conversation import ModelInfo, Prices
from clawtrio.errors import UserError
from clawtrio.net.errors import HttpError
from clawtrio.net.urls import split_url
from clawtrio.providers import catalog
from clawtrio.providers.agent_files import PROFILES, AgentFiles
from clawtrio.providers.apis import model_api
from clawtrio.providers.endpoint import OLLAMA, OPENAI, Endpoint
from clawtrio.providers.model_table import CHAT_ONLY, Row, Table, Tier
from clawtrio.registry import MODEL_APIS

log = logging.getLogger(__name__)
T = TypeVar("T")


class Choice(msgspec.Struct, frozen=True):
    """The model that an agent gets, and why."""

    ref: str
    basis: Literal["config", "key", "server", "embedded"]
    # Completes the sentence "This model was chosen because".
    reason: str
    # A sentence about a key that was not used, if there is one.
    passed_over: str = ""


def named(entries: Mapping[str, T], name: str) -> T | None:
    """Look up a provider or a model, however its name was capitalised."""
    return next((value for key, value in entries.items() if key.strip().lower() == name.lower()), None)


def built_ins(config: Config) -> Mapping[str, catalog.BuiltIn]:
    return catalog.PROVIDERS if config.models.mode == "merge" else {}


def providers(config: Config, files: AgentFiles) -> dict[str, Provider]:
    """The config's entry for a provider wins over the agent's, and that over a built-in one."""
    result: dict[str, Provider] = {}
    for source in (config.models.providers, files.providers if config.models.mode == "merge" else {}):
        for name, provider in source.items():
            result.setdefault(name.strip().lower(), provider)
    for name in built_ins(config):
        result.setdefault(name, Provider())
    return {
        name: provider if provider.base_url else replace(provider, base_url=_own_url(config, name))
        for name, provider in result.items()
    }


def _own_url(config: Config, name: str) -> str:
    """Empty for a provider that is not built in."""
    if name == "ollama" and config.environment.get("OLLAMA_HOST"):
        from clawtrio.providers.discovery import ollama_url

        return ollama_url(config.environment)
    return catalog.PROVIDERS[name].base_url if name in catalog.PROVIDERS else ""


def stated_choice(config: Config, agent: Agent, files: AgentFiles) -> Choice | None:
    """The model that the config or a key gives an agent. Without one, `last_resort` looks further."""
    if agent.model:
        return Choice(full_ref(config, agent.model), "config", "the config names it")
    known, keyed = providers(config, files), _with_keys(config, files)
    for name, choice in keyed.items():
        if catalog.PROVIDERS[name].outranks_described:
            return choice
    for name, provider in known.items():
        if provider.models and provider.base_url and api_of(config, name, provider) in MODEL_APIS:
            return Choice(f"{name}/{provider.models[0].id}", "config", "it is the first one described")
    for name, provider in known.items():
        if provider.api_key and (
            model := name in catalog.PROVIDERS and catalog.PROVIDERS[name].default_model
        ):
            keyed.setdefault(name, Choice(f"{name}/{model}", "key", f"models.providers.{name} has a key"))
    for name, choice in keyed.items():
        if _is_for_chat(config, name):
            return choice
    if files.providers_problem and config.models.mode == "merge":
        raise UserError(files.providers_problem)
    return None


def environment_choice(config: Config) -> Choice | None:
    """The model of any key in the environment. As it may be there for a skill, `last_resort` weighs it."""
    for name, variable in _in_environment(config):
        if _is_for_chat(config, name):
            return Choice(f"{name}/{catalog.PROVIDERS[name].default_model}", "key", f"{variable} is set")
    return None


def _in_environment(config: Config) -> list[tuple[str, str]]:
    """The hosted providers that have a key there, each with its variable."""
    return [
        (name, variable)
        for name, built_in in built_ins(config).items()
        for variable in built_in.key_variables
        if built_in.default_model and config.environment.get(variable, "").strip()
    ]


def _is_for_chat(config: Config, name: str) -> bool:
    """A key that was given for voice notes does not send every chat to that provider too."""
    return all((entry.provider or "").lower() != name for _, entry in transcribers(config))


def _with_keys(config: Config, files: AgentFiles) -> dict[str, Choice]:
    """The default models of the built-in providers whose key was given for chats, the agent's own first."""
    hosted = {name: built_in for name, built_in in built_ins(config).items() if built_in.default_model}
    own = [
        (credential.provider.strip().lower(), f"{PROFILES} holds a key for it")
        for credential in files.profiles.profiles.values()
        if not catalog.is_claude_subscription(credential.secret)
    ]
    in_environment = [
        (name, f"{variable} is set")
        for name, variable in _in_environment(config)
        if hosted[name].outranks_described
    ]
    # A subscription's token comes last. If it is chosen, the agent is told why it cannot be used.
    last = [
        (credential.provider.strip().lower(), f"{PROFILES} holds a token for it")
        for credential in files.profiles.profiles.values()
    ]
    named_models = {each.provider: each.model for each in reversed(files.profiles.profiles.values())}
    found: dict[str, Choice] = {}
    for name, reason in own + in_environment + last:
        if name in hosted:
            model = named_models.get(name) or hosted[name].default_model
            found.setdefault(name, Choice(f"{name}/{model}", "key", reason))
    return found


def model_of_provider(config: Config, agent: Agent, files: AgentFiles, name: str) -> str | None:
    """A model to try this provider's key with: one that the agent uses, if there is one."""
    refs = [full_ref(config, agent.model)] if agent.model else []
    refs += fallback_refs(config, agent)
    refs += [f"{name}/{model.id}" for model in providers(config, files)[name].models]
    if (built_in := catalog.PROVIDERS.get(name)) and built_in.default_model:
        refs.append(f"{name}/{built_in.default_model}")
    return next((ref for ref in refs if ref.startswith(f"{name}/")), None)


def fallback_refs(config: Config, agent: Agent) -> list[str]:
    refs = []
    for name in agent.fallbacks:
        try:
            refs.append(allowed_ref(config, agent, name))
        except UserError as error:
            log.warning("Agent %s: a fallback is left out. %s", agent.id, error)
    return refs


def allowed_refs(config: Config, agent: Agent) -> list[str]:
    """Empty where any model is allowed. One that ends in `/*` stands for all that begin so."""
    policy = _policy(config, agent)
    if listed := list(
        config.agents.defaults.models if policy is None else policy and (*agent.fallbacks, *policy)
    ):
        return [full_ref(config, name) for name in ([agent.model] if agent.model else []) + listed]
    return []


def allowed_ref(config: Config, agent: Agent, name: str) -> str:
    ref = full_ref(config, name)
    if not (allowed := allowed_refs(config, agent)):
        return ref
    if listed := named({each: each for each in allowed}, ref):
        return listed
    if any(each.endswith("/*") and ref.lower().startswith(each[:-1].lower()) for each in allowed):
        return ref
    setting = "agents.defaults.models" if _policy(config, agent) is None else "modelPolicy.allow"
    raise UserError(f"{ref} is not listed in {setting}, which allows {_listing(allowed)}.")


def _policy(config: Config, agent: Agent) -> tuple[str, ...] | None:
    own = agent.entry.model_policy.allow
    return config.agents.defaults.model_policy.allow if own is None else own


@cached_per_config
def full_ref(config: Config, name: str) -> str:
    """`provider/model`, from that, an alias or a bare model id."""
    name = required(name).strip()
    for ref, settings in config.agents.defaults.models.items():
        if name and name.lower() == (settings.alias or catalog.IMPLIED_ALIASES.get(ref, "")).lower():
            name = ref
            break
    if name.lower() == catalog.EMBEDDED:
        return f"{catalog.EMBEDDED}/default"
    provider, slash, model_id = name.partition("/")
    if not slash:
        provider, model_id = _provider_of_bare(config, name), name
    provider, model_id = provider.strip().lower(), model_id.strip()
    if not provider or not model_id:
        raise UserError(f'"{name[:100]}" names no model. Write it as provider/model.')
    if provider == "anthropic" and re.fullmatch(r"(opus|sonnet|haiku)-\d[\d.-]*", model_id):
        model_id = "claude-" + model_id.replace(".", "-")
    return f"{provider}/{model_id}"


def _provider_of_bare(config: Config, model_id: str) -> str:
    for name, provider in config.models.providers.items():
        if any(model.id.lower() == model_id.lower() for model in provider.models):
            return name
    return catalog.maker_of(model_id) or ""


class _Params(msgspec.Struct, frozen=True, rename="camel"):
    temperature: float | None = None
    max_tokens: int | None = None
    cache_control_ttl: str | None = None


def _params(config: Config, ref: str) -> _Params:
    settings = named(config.agents.defaults.models, ref)
    given = dict(settings.params) if settings else {}
    where = f'agents.defaults.models["{ref}"].params'
    if unsupported := given.keys() - set(_Params.__struct_encode_fields__):
        log.warning("%s: not supported, and ignored: %s", where, _listing(sorted(unsupported)))
    try:
        return msgspec.convert(given, _Params, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{where} is wrong: {error}.") from None


def with_params(config: Config, endpoint: Endpoint, ref: str) -> Endpoint:
    """Apply the configured `params` to a model that no provider in the config describes."""
    params, info = _params(config, ref), endpoint.info
    window = min(info.context_window, config.agents.defaults.context_tokens or info.context_window)
    info = replace(info, context_window=window, max_tokens=params.max_tokens or info.max_tokens)
    return replace(endpoint, info=info, temperature=params.temperature)


def provider_for(config: Config, files: AgentFiles, ref: str) -> Provider:
    name = ref.partition("/")[0]
    if files.providers_problem and config.models.mode == "merge" and not named(config.models.providers, name):
        raise UserError(files.providers_problem)
    known = providers(config, files)
    if not (provider := known.get(name)):
        if instead := catalog.NOT_OFFERED.get(name):
            raise UserError(f'There is no provider "{name}" for the model {ref}. {instead}')
        raise UserError(
            f'There is no provider "{name}" for the model {ref}. '
            f"Describe it in models.providers.{name}, or use one of: {_listing(known)}."
        )
    return provider


def api_of(config: Config, name: str, provider: Provider, model: ModelDefinition | None = None) -> str:
    stated = ((model and model.api) or provider.api or "").lower()
    is_namesake = name == catalog.CHATGPT and not catalog.is_chatgpt_plan(name, provider)
    if stated or is_namesake or not (built_in := catalog.PROVIDERS.get(name)):
        return OPENAI if stated in ("", "openai") else stated
    url = provider.base_url.rstrip("/")
    # Ollama has its imitation of OpenAI's API under /v1, and its own at an address with no path.
    is_own = url == _own_url(config, name) or (built_in.api == OLLAMA and url.count("/") == 2)
    return built_in.api if is_own else built_in.api_elsewhere


def check_provider(name: str, provider: Provider, api: str) -> str:
    """The provider's host. Raises UserError if it cannot be called."""
    if api not in MODEL_APIS:
        supported = ", ".join(f'"{each}"' for each in MODEL_APIS)
        raise UserError(
            f'The provider {name} uses the API "{api}", which is not supported. '
            f"Set models.providers.{name}.api to one of {supported}, with a baseUrl that speaks it."
        )
    if not provider.base_url:
        raise UserError(f"The provider {name} is not built in. Set models.providers.{name}.baseUrl.")
    try:
        return split_url(required(provider.base_url).strip())[0].host
    except HttpError as error:
        raise UserError(f"models.providers.{name}.baseUrl is wrong: {error}.") from None


def endpoint_for(config: Config, files: AgentFiles, ref: str, table: Table) -> tuple[Endpoint, Provider]:
    name, _, model_id = ref.partition("/")
    provider, row = provider_for(config, files, ref), catalog.row_of(table, name, model_id)
    described = named({model.id: model for model in provider.models}, model_id)
    model = described or catalog.describe(name, model_id, row)
    api = api_of(config, name, provider, model)
    host, base_url = check_provider(name, provider, api), required(provider.base_url).strip().rstrip("/")

    params = _params(config, ref)
    window = min(model.context_window, config.agents.defaults.context_tokens or model.context_window)
    max_tokens = params.max_tokens or model.max_tokens or min(8192, model.context_window)
    # A subscription charges nothing for a call.
    is_plan = catalog.is_chatgpt_plan(name, provider)
    long_cache = params.cache_control_ttl == "1h"
    price = Prices() if is_plan or catalog.is_local(name) else None
    if model.cost and not is_plan:
        factor = model_api(api).long_cache_price_factor if long_cache else None
        price = _prices(model.cost, row.tiers if row and not described else (), factor)
    sees = "image" in model.input
    chat_only = bool(row and not described and CHAT_ONLY in row.abilities)
    endpoint = Endpoint(
        info=ModelInfo(name, model.id, api, window, max_tokens, sees, model.reasoning, price, chat_only),
        base_url=base_url,
        headers={
            key.lower(): required(value) for key, value in {**provider.headers, **model.headers}.items()
        },
        dialect=replace(catalog.dialect_of(name, host, model, api, row), is_chatgpt_plan=is_plan),
        temperature=params.temperature,
        long_cache=long_cache,
        bearer_auth=provider.auth_header,
    )
    return endpoint, provider


def _prices(cost: ModelCost, tiers: tuple[Tier, ...], cache_write_factor: float | None) -> Prices:
    def prices(fresh: float, output: float, read: float, write: float) -> Prices:
        return Prices(fresh, output, read, cache_write_factor * fresh if cache_write_factor else write)

    base = prices(cost.input, cost.output, cost.cache_read, cost.cache_write)
    return replace(base, tiers=tuple((above, prices(*each)) for above, each in tiers))


def offered_refs(config: Config, agent: Agent, files: AgentFiles, table: Table) -> list[str]:
    """Each provider's described models. Else its default, then those that call tools and are not retiring."""
    allowed = allowed_refs(config, agent)
    prefixes = tuple(ref[:-1].lower() for ref in allowed if ref.endswith("/*"))
    if allowed and not prefixes:
        return allowed
    first, rest = [], []
    for name, provider in providers(config, files).items():
        first += [f"{name}/{model.id}" for model in provider.models]
        if not provider.models and (built_in := catalog.PROVIDERS.get(name)):
            first += (
                [f"{name}/{built_in.default_model}"]
                if built_in.default_model and built_in.key_variables
                else []
            )
            # A chat is shown only the first few, and higher versions sort last.
            rest += sorted(
                (row.ref for row in table.rows(f"{name}/") if _is_worth_offering(row)), reverse=True
            )
    exact = [ref for ref in allowed if not ref.endswith("/*")]
    return exact + [ref for ref in first + rest if not allowed or ref.lower().startswith(prefixes)]


def _is_worth_offering(row: Row) -> bool:
    is_dated_copy = re.search(r"-(\d{8}|\d{4}-\d\d-\d\d)$", row.ref)
    return "tools" in row.abilities and not is_dated_copy and not row.retires


def _listing(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names)) or "(none)"
