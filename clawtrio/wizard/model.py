"""The questions about a model. Each answer is tried with a tool call."""

import os
import re
from functools import partial

from clawtrio.config import Config, default_agent_id, resolve_agent
from clawtrio.config.editing.edit import Draft
from clawtrio.config.schema.models import Provider
from clawtrio.errors import UserError
from clawtrio.net.errors import HttpError
from clawtrio.net.http import HttpClient
from clawtrio.net.urls import split_url
from clawtrio.ports import ModelError
from clawtrio.providers import Models, catalog
from clawtrio.providers.agent_files import NO_FILES
from clawtrio.providers.attempt import is_local_address
from clawtrio.providers.check import check_model
from clawtrio.providers.choice import Choice, providers
from clawtrio.wizard.dialogue import Abandoned, Dialogue, Option, unquoted
from clawtrio.wizard.extras import require_extra
from clawtrio.wizard.sign_in import sign_in_to_chatgpt, sign_in_to_openrouter

_WITH_A_KEY = "with an API key"
_NO_KEY = "on this machine, with no key"
_PROVIDERS = {
    "anthropic": Option("Anthropic", "with an API key; a Claude subscription cannot be used"),
    "openai": Option("OpenAI", _WITH_A_KEY),
    "openrouter": Option("OpenRouter", "with an API key, or by signing in"),
    catalog.CHATGPT: Option("ChatGPT", "by signing in, with a Plus or Pro subscription"),
    "deepseek": Option("DeepSeek", _WITH_A_KEY),
    "xai": Option("xAI", _WITH_A_KEY),
    "zai": Option("Z.ai", _WITH_A_KEY),
    "minimax": Option("MiniMax", _WITH_A_KEY),
    "ollama": Option("Ollama", _NO_KEY),
    "lmstudio": Option("LM Studio", _NO_KEY),
}


def set_up_model(dialogue: Dialogue) -> None:
    """Make a model that has answered the default one."""
    draft = Draft()
    _choose(dialogue, draft)
    dialogue.save(draft)


def _choose(dialogue: Dialogue, draft: Draft) -> None:
    config = draft.check()
    agent_id = default_agent_id(config)
    current = dialogue.wait("Looking for a model.", partial(_current, config, agent_id))
    options = {"keep": Option("Keep this one", f"{current.ref}, because {current.reason}")} if current else {}
    options |= {name: _PROVIDERS.get(name, Option(name.title(), _WITH_A_KEY)) for name in catalog.PROVIDERS}
    options |= {
        "server": Option("Another server", "a server of your own that speaks OpenAI's API"),
        "embedded": Option("The embedded model", "a small model on this machine, with no key"),
        "skip": Option("Skip", "decide later"),
    }
    before = draft.values
    while (chosen := dialogue.choose("Model", options)) != "skip":
        try:
            if chosen == "keep":
                _offer_to_store_key(dialogue, draft, try_model(dialogue, config, agent_id, None))
            else:
                _use(dialogue, draft, agent_id, _working_model(dialogue, draft, agent_id, chosen))
            return
        except Abandoned:
            raise
        except UserError as error:
            dialogue.warn(str(error))
            draft.become(before)


def _working_model(dialogue: Dialogue, draft: Draft, agent_id: str, chosen: str) -> str:
    config = draft.check()
    if chosen == "server":
        return _server(dialogue, draft, agent_id)
    if chosen == "embedded":
        require_extra(dialogue, "embedded", "The embedded model")
        ref = f"{catalog.EMBEDDED}/default"
    elif chosen == catalog.CHATGPT:
        ref = sign_in_to_chatgpt(dialogue, config, resolve_agent(config, agent_id), f"{chosen}:default", None)
    elif catalog.is_local(chosen):
        model = dialogue.ask("The model's id", partial(_model_id, chosen))
        ref = f"{chosen}/{model}"
    else:
        return _hosted(dialogue, draft, agent_id, chosen)
    return try_model(dialogue, config, agent_id, ref)


def try_model(
    dialogue: Dialogue, config: Config, agent_id: str, ref: str | None, key: str | None = None
) -> str:
    """Returns what to write in the config, or raises UserError."""
    check = partial(check_model, config, agent_id, ref, key=key, on_progress=dialogue.progress)
    checked = dialogue.wait(f"Trying {ref or 'the model'}.", check)
    if checked.problem or not checked.model:
        raise UserError(checked.problem)
    dialogue.say(f"{checked.model.ref} answers.")
    if checked.mistakes:
        dialogue.warn(checked.mistakes)
    return ref or checked.model.ref


async def _current(config: Config, agent_id: str) -> Choice | None:
    async with HttpClient() as http:
        try:
            return await Models(config, http).choice(agent_id)
        except ModelError:
            return None


def _hosted(dialogue: Dialogue, draft: Draft, agent_id: str, provider: str) -> str:
    config, known = draft.check(), catalog.PROVIDERS[provider]
    variable = known.key_variables[0]
    present = config.environment.get(variable, "").strip()
    if provider == "openrouter" and not present:
        key = dialogue.ask(
            "API key (empty signs in)", partial(_key, None), secret=True
        ) or sign_in_to_openrouter(
            dialogue, providers(config, NO_FILES).get(provider) or Provider(base_url=known.base_url)
        )
    else:
        key = dialogue.ask(
            f"API key{f' (empty takes {variable})' if present else ''}", partial(_key, present), secret=True
        )
    model = dialogue.ask("Model", partial(_model_id, provider), f"{provider}/{known.default_model}")
    ref = try_model(dialogue, config, agent_id, f"{provider}/{model}", key)
    # The key is stored in the config, because a service would not see a variable of this shell.
    if key != present or variable in os.environ:
        draft.set(("env", "vars", variable), key)
    if draft.check().environment.get(variable, "").strip() != key:
        dialogue.warn(f"{variable} in the environment or in .env outranks this key. Remove it there.")
    return ref


def _offer_to_store_key(dialogue: Dialogue, draft: Draft, ref: str) -> None:
    known = catalog.PROVIDERS.get(ref.partition("/")[0])
    for variable in known.key_variables if known else ():
        key, path = os.environ.get(variable, "").strip(), ("env", "vars", variable)
        question = f"{variable} comes from this shell, which a service cannot see. Store it in the config?"
        if key and draft.get(path) != key and dialogue.confirm(question, default=True):
            draft.set(path, key)


def _server(dialogue: Dialogue, draft: Draft, agent_id: str) -> str:
    url = dialogue.ask("Its address", _url, "http://127.0.0.1:8080/v1")
    model = dialogue.ask("The model's id", lambda text: unquoted(text) or "default", "default")
    key = dialogue.ask("API key (empty for none)", partial(_key, None), secret=True)
    taken = draft.check().models.providers
    names = (f"local{number or ''}" for number in range(len(taken) + 1))
    name = next(name for name in names if name not in taken)
    described: dict[str, object] = {"id": model, "name": model}
    if is_free := is_local_address(url) and not key:
        described["cost"] = {"input": 0, "output": 0}
    provider = {"baseUrl": url, "api": "openai-completions", "models": [described]}
    draft.set(("models", "providers", name), provider | ({"apiKey": key} if key else {}))
    ref = try_model(dialogue, draft.check(), agent_id, f"{name}/{model}")
    price = "Its calls count as free" if is_free else "Its price is unknown"
    dialogue.say(f"{price}. To change that, set the model's cost in models.providers.{name}.")
    return ref


def _use(dialogue: Dialogue, draft: Draft, agent_id: str, ref: str) -> None:
    draft.set(("agents", "defaults", "model", "primary"), ref)
    if own := resolve_agent(draft.check(), agent_id).entry.model.primary:
        dialogue.warn(f"That is now the default, but agents.list gives {agent_id} a model of its own: {own}.")


def _model_id(provider: str, text: str) -> str:
    if not (model := unquoted(text).removeprefix(f"{provider}/")):
        raise UserError("Give the model's id, as its server lists it.")
    return model


def _key(fallback: str | None, text: str) -> str:
    """With a `fallback` of None, there need be no key."""
    key = unquoted(text) or fallback
    if key is not None and not re.fullmatch(r"[!-~]+", key):
        raise UserError("Paste the key alone, with no space inside it. It is not shown as you type.")
    return key or ""


def _url(text: str) -> str:
    text = unquoted(text)
    url = (text if "://" in text else f"http://{text}").rstrip("/").removesuffix("/chat/completions")
    try:
        split_url(url)
    except HttpError as error:
        raise UserError(
            f"That address cannot be used: {error}. Write it like http://192.168.1.5:8080/v1."
        ) from None
    return url if url.count("/") > 2 else f"{url}/v1"
