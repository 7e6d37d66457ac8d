"""Which keys an agent may use for a provider, in the order to try them."""

from clawtrio.config.schema.models import Provider
from clawtrio.config.schema.root import Config
from clawtrio.config.variables import required
from clawtrio.errors import UserError
from clawtrio.providers import catalog
from clawtrio.providers.agent_files import PROFILES, Credential, Profiles
from clawtrio.providers.choice import named
from clawtrio.providers.endpoint import Key


def keys_for(config: Config, own: Profiles, name: str, provider: Provider, now_ms: int) -> list[Key]:
    """Only the first source that has a key counts: an agent with its own never spends a shared one."""
    profiles = _ordered(config, own, name)
    if keys := [key for item in profiles.items() if (key := _from_profile(*item, now_ms))]:
        return keys

    built_in = catalog.PROVIDERS.get(name)
    variables = built_in.key_variables if built_in else ()
    if configured := required(provider.api_key or "").strip():
        # Clawdbot takes a variable's name here, and writes one into models.json.
        if secret := config.environment.get(configured, "").strip():
            return [Key(f"the variable {configured}", secret)]
        if configured not in variables:
            return [Key(f"models.providers.{name}.apiKey", configured)]
    for variable in variables:
        if secret := config.environment.get(variable, "").strip():
            return [Key(f"the variable {variable}", secret)]

    setting = variables[0] if variables else f"models.providers.{name}.apiKey"
    hint = f"Set {setting}, or put an API key in the agent's {PROFILES}."
    for profile_id, credential in profiles.items():
        if credential.type == "oauth":
            raise UserError(
                f'The sign-in "{profile_id}" has expired, and OAuth refresh is not supported. {hint}'
            )
        raise UserError(f'The auth profile "{profile_id}" has expired or holds no key. {hint}')
    if built_in and built_in.default_model and provider.base_url.rstrip("/") == built_in.base_url:
        raise UserError(f"There is no key for {name}. {hint}")
    return [Key(f"{setting}, which is not set", "")]  # A local server needs none.


def _ordered(config: Config, own: Profiles, name: str) -> dict[str, Credential]:
    """The order never rotates, since a provider's prompt cache belongs to one account."""
    found = {key: value for key, value in own.profiles.items() if value.provider.strip().lower() == name}
    for order in (named(own.order or {}, name), named(config.auth.order, name)):
        if chosen := {profile_id: found[profile_id] for profile_id in order or () if profile_id in found}:
            return chosen
    return {key: found[key] for key in (*config.auth.profiles, *found) if key in found}


def _from_profile(profile_id: str, credential: Credential, now_ms: int) -> Key | None:
    secret = (credential.key or credential.token or credential.access or "").strip()
    if not secret or (credential.expires and credential.expires <= now_ms):
        return None
    is_token = credential.type != "api_key" and not secret.startswith("sk-ant-api")
    return Key(f'the profile "{profile_id}" in {PROFILES}', secret, profile_id, is_token)
