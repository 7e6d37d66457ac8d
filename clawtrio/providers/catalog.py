"""What we know of providers and models without being told. A config's own entries replace it."""

import re

import msgspec
from msgspec.structs import replace

from clawtrio.config.schema.models import ModelCost, ModelDefinition
from clawtrio.providers.endpoint import ANTHROPIC, OPENAI, Dialect

EMBEDDED = "embedded"


class BuiltIn(msgspec.Struct, frozen=True):
    """A provider that works with no entry in the config."""

    base_url: str
    api: str
    key_variables: tuple[str, ...]
    # Used when this provider has a key and no model is configured. A local server has none.
    default_model: str | None


PROVIDERS = {
    "anthropic": BuiltIn("https://api.anthropic.com", ANTHROPIC, ("ANTHROPIC_API_KEY",), "claude-sonnet-5-5"),
    "openai": BuiltIn("https://api.openai.com/v1", OPENAI, ("OPENAI_API_KEY",), "gpt-5.5"),
    "openrouter": BuiltIn("https://openrouter.ai/api/v1", OPENAI, ("OPENROUTER_API_KEY",), "openrouter/auto"),
    "google": BuiltIn(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        OPENAI,
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "gemini-flash-latest",
    ),
    "ollama": BuiltIn("http://127.0.0.1:11434/v1", OPENAI, ("OLLAMA_API_KEY",), None),
}

# Short names that Clawdbot gives these models where `agents.defaults.models` lists them.
IMPLIED_ALIASES = {
    "anthropic/claude-opus-4-5": "opus",
    "anthropic/claude-sonnet-4-5": "sonnet",
    "openai/gpt-5.2": "gpt",
    "openai/gpt-5-mini": "gpt-mini",
    "google/gemini-3-pro-preview": "gemini",
    "google/gemini-3-flash-preview": "gemini-flash",
}

# Input window in thousands of tokens, then list prices: input, output, cache read, cache write.
MODELS: dict[str, tuple[int, float, float, float, float]] = {
    "claude-haiku-4-5": (200, 1, 5, 0.1, 1.25),
    "claude-haiku-5-5": (1000, 0.1, 0.5, 0.01, 0.125),
    "claude-sonnet-4-5": (200, 3, 15, 0.3, 3.75),
    "claude-sonnet-4-6": (1000, 3, 15, 0.3, 3.75),
    "claude-sonnet-5": (1000, 2, 10, 0.2, 2.5),
    "claude-sonnet-5-5": (1000, 2, 10, 0.1, 2.5),
    "claude-opus-4-5": (200, 5, 25, 0.5, 6.25),
    "claude-opus-4-6": (1000, 5, 25, 0.5, 6.25),
    "claude-opus-4-7": (1000, 5, 25, 0.5, 6.25),
    "claude-opus-4-8": (1000, 5, 25, 0.5, 6.25),
    "claude-opus-5": (1000, 5, 25, 0.5, 6.25),
    "claude-opus-5-5": (1000, 4, 20, 0.2, 5),
    "claude-fable-5": (1000, 10, 50, 1, 12.5),
    "claude-fable-5-1": (1000, 10, 50, 0.25, 12.5),
    "claude-fable-5-2": (1000, 8, 40, 0.2, 10),
    "gpt-4o": (128, 2.5, 10, 1.25, 0),
    "gpt-4o-mini": (128, 0.15, 0.6, 0.075, 0),
    "gpt-4.1": (1000, 2, 8, 0.5, 0),
    "gpt-4.1-mini": (1000, 0.4, 1.6, 0.1, 0),
    "gpt-5": (272, 1.25, 10, 0.125, 0),
    "gpt-5-mini": (272, 0.25, 2, 0.025, 0),
    "gpt-5.2": (272, 1.75, 14, 0.175, 0),
    "gpt-5.4": (922, 2.5, 15, 0.25, 0),
    "gpt-5.4-mini": (272, 0.75, 4.5, 0.075, 0),
    "gpt-5.5": (922, 5, 30, 0.5, 0),
    "gpt-5.6": (922, 5, 30, 0.5, 6.25),
    "gpt-5.6-sol": (922, 5, 30, 0.5, 6.25),
    "gpt-5.6-terra": (922, 2, 12, 0.2, 2.5),
    "gpt-5.6-luna": (922, 0.2, 1.2, 0.02, 0.25),
    "gpt-6-sol": (922, 2, 10, 0.2, 2.5),
    "gpt-6-luna": (922, 0.1, 0.5, 0.01, 0.125),
    "gpt-6.1-terra": (922, 1, 5, 0.05, 1.25),
    "gemini-2.5-flash": (1000, 0.3, 2.5, 0.03, 0),
    "gemini-2.5-pro": (1000, 1.25, 10, 0.125, 0),
    "gemini-3-flash-preview": (1000, 0.5, 3, 0.05, 0),
    "gemini-3.1-pro-preview": (1000, 2, 12, 0.2, 0),
    "gemini-flash-latest": (1000, 0.75, 3.75, 0.075, 0),
}

_MAKERS = {"anthropic": r"claude-", "openai": r"gpt-\d|o\d", "google": r"gemini-"}
_REASONS = r"claude-(?!3)|gpt-[5-9](?!.*-chat)|o\d|gemini-(?!1|2\.0)"
_CAN_STOP_REASONING = r"gpt-(5\.\d(?!.*-(pro|codex))|6-(sol|luna)|6\.1-terra)"
_BLIND = r"gpt-3|gpt-4$|o[13]-mini"


def maker_of(model_id: str) -> str | None:
    return next((maker for maker, start in _MAKERS.items() if re.match(start, model_id)), None)


def describe(provider: str, model_id: str) -> ModelDefinition:
    """A model that the config does not list. One that we do not know either gets no price."""
    name = re.sub(r"-(\d{8}|\d{4}-\d\d-\d\d)$", "", model_id.rpartition("/")[2].lower())
    if not (maker := maker_of(name)):
        return ModelDefinition(id=model_id, context_window=32_768 if provider == "ollama" else 128_000)
    if maker == "anthropic":
        name = name.replace(".", "-")  # OpenRouter writes versions with a dot.
    thousands, fresh, output, read, write = MODELS.get(name, (128 if maker == "openai" else 200, 0, 0, 0, 0))
    cost = ModelCost(input=fresh, output=output, cache_read=read, cache_write=write)
    reasons = bool(re.match(_REASONS, name))
    return ModelDefinition(
        id=model_id,
        reasoning=reasons,
        input=("text",) if re.match(_BLIND, name) else ("text", "image"),
        cost=cost if name in MODELS else None,
        context_window=thousands * 1000,
        max_tokens=32_000 if reasons else 8192 if name in MODELS else 4096,
    )


def _least_effort(model_id: str) -> str | None:
    """The lowest reasoning effort that the model takes. At its default it may spend the whole reply."""
    if maker_of(model_id) != "openai" or not re.match(_REASONS, model_id):
        return None
    return "none" if re.match(_CAN_STOP_REASONING, model_id) else "low"


def dialect_of(provider: str, host: str, model: ModelDefinition) -> Dialect:
    dialect = Dialect()
    if provider == "openrouter" or host == "openrouter.ai":
        dialect = Dialect(marks_cache=model.id.startswith("anthropic/"))
    elif provider == "openai" or host == "api.openai.com" or re.match(r"gpt-[5-9]|o\d", model.id):
        dialect = Dialect(
            max_tokens_field="max_completion_tokens",
            takes_store=host == "api.openai.com",
            takes_xhigh=bool(re.match(r"gpt-(5\.[2-9]|[6-9])", model.id)),
            least_effort=_least_effort(model.id),
            # These combine tools with reasoning only on the Responses API.
            reasons_with_tools=not re.match(r"gpt-(5\.[4-9]|[6-9])", model.id),
        )
    elif provider == "google" or host == "generativelanguage.googleapis.com":
        dialect = Dialect(needs_thought_signature=not model.id.startswith(("gemini-1", "gemini-2")))
    elif provider == "mistral" or host == "api.mistral.ai":
        dialect = Dialect(takes_effort=False, takes_stream_options=False, tool_id_pattern=r"[A-Za-z0-9]{9}")
    elif host in ("api.x.ai", "api.z.ai"):
        dialect = Dialect(takes_effort=False)
    compat = model.compat
    stated = {
        "max_tokens_field": compat.max_tokens_field,
        "takes_store": compat.supports_store,
        "takes_effort": compat.supports_reasoning_effort,
        "system_role": "developer" if compat.supports_developer_role and model.reasoning else None,
    }
    return replace(dialect, **{name: value for name, value in stated.items() if value is not None})
