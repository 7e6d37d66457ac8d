"""How much a turn may hold and do."""

from datetime import tzinfo

import msgspec

from clawtrio.config.cached import cached_per_config
from clawtrio.config.schema.agents import AgentDefaults


class ContextSettings(msgspec.Struct, frozen=True, kw_only=True):
    """The config's settings for compaction, pruning and the number of steps in a turn."""

    # Lowers the model's own window.
    max_tokens: int | None = None
    reserve_tokens: int = 20_000
    flush: bool = True
    flush_margin_tokens: int = 4_000
    flush_prompt: str | None = None
    flush_system_prompt: str | None = None
    # The person's, for the date of the notes that a flush saves. None for the host's.
    zone: tzinfo | None = None
    prune: bool = True
    prune_allow: tuple[str, ...] = ()
    prune_deny: tuple[str, ...] = ()
    prune_placeholder: str = "[Old result cleared to save space.]"
    keep_last_answers: int = 3
    max_steps: int = 50


@cached_per_config
def context_settings(defaults: AgentDefaults) -> ContextSettings:
    flush, pruning = defaults.compaction.memory_flush, defaults.context_pruning
    return ContextSettings(
        max_tokens=defaults.context_tokens,
        reserve_tokens=defaults.compaction.reserve_tokens_floor,
        flush=flush.enabled is not False,
        flush_margin_tokens=flush.soft_threshold_tokens,
        flush_prompt=flush.prompt,
        flush_system_prompt=flush.system_prompt,
        prune=pruning.mode != "off" and pruning.hard_clear.enabled,
        prune_allow=tuple(pruning.tools.allow or ()),
        prune_deny=tuple(pruning.tools.deny or ()),
        prune_placeholder=(pruning.hard_clear.placeholder or "").strip()
        or ContextSettings().prune_placeholder,
        keep_last_answers=pruning.keep_last_assistants,
    )
