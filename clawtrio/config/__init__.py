"""The config file: its schema, its loader, and the agents and accounts that it describes."""

from clawtrio.config.agents import (
    Agent,
    agent_id_or_default,
    agent_ids,
    default_agent_id,
    existing_agent_id,
    no_such_agent,
    normalise_agent_id,
    resolve_agent,
)
from clawtrio.config.channel_accounts import accounts
from clawtrio.config.loader import config_from_dict, load_config
from clawtrio.config.paths import Paths, resolve_paths
from clawtrio.config.schema.channels import Account
from clawtrio.config.schema.root import Config
from clawtrio.config.tree import ConfigError
from clawtrio.config.variables import required, unset_variable
from clawtrio.registry import CHANNELS

__all__ = [
    "CHANNELS",
    "Account",
    "Agent",
    "Config",
    "ConfigError",
    "Paths",
    "accounts",
    "agent_id_or_default",
    "agent_ids",
    "config_from_dict",
    "default_agent_id",
    "existing_agent_id",
    "load_config",
    "no_such_agent",
    "normalise_agent_id",
    "required",
    "resolve_agent",
    "resolve_paths",
    "unset_variable",
]
