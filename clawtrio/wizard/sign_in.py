"""Signing in to the model providers that document a way for other programs: ChatGPT and OpenRouter."""

import secrets
import uuid
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.config import Agent, Config
from clawtrio.config.schema.models import Provider
from clawtrio.config.variables import required
from clawtrio.errors import UserError
from clawtrio.files import write_atomic
from clawtrio.net import oauth
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.oauth import Attempt, Grant, OAuthClient, OAuthUnavailable, SignInNeeded
from clawtrio.providers import agent_files, catalog, chatgpt, choice
from clawtrio.providers.catalog import CHATGPT
from clawtrio.wizard.dialogue import Dialogue
from clawtrio.wizard.redirect import Redirect

CHATGPT_ACCOUNTS = "https://auth.openai.com/api/accounts"
CHATGPT_PORT = 1455

# OpenAI's entry for a program's first sign-in. The answer names a client id for this user alone.
_NEW_CLIENT = "dynamic_agent_client"
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_SCOPE = f"openid profile email offline_access resource.invoke {_PLAN_SCOPE}"
_MAX_LIST_BYTES = 8 * 1024 * 1024


class _PlanModel(msgspec.Struct, frozen=True):
    slug: str
    visibility: str = ""


class _PlanModels(msgspec.Struct, frozen=True):
    models: tuple[_PlanModel, ...]


class _RouterKey(msgspec.Struct, frozen=True):
    key: str


def sign_in_to_chatgpt(
    dialogue: Dialogue, config: Config, agent: Agent, profile_id: str, model: str | None
) -> str:
    """Store a sign-in for this agent. Returns the ref of `model`, or else of the subscription's first."""
    files = agent_files.refresh(agent.id, agent.agent_dir, None)
    base_url = required(choice.provider_for(config, files, f"{CHATGPT}/any").base_url).rstrip("/")
    offered = dialogue.wait(
        "Signing in to ChatGPT.", partial(_chatgpt, dialogue, agent, profile_id, _host_id(config), base_url)
    )
    model = model or next(iter(offered), catalog.PROVIDERS[CHATGPT].default_model)
    credential = agent_files.Credential("oauth", CHATGPT, model=model)
    agent_files.save_profile(agent.id, agent.agent_dir, profile_id, credential)
    dialogue.say("Signed in. Calls count against your ChatGPT plan, whose settings can limit or end them.")
    if offered:
        dialogue.say(f"Its models: {', '.join(f'{CHATGPT}/{each}' for each in offered)}.")
    return f"{CHATGPT}/{model}"


def _host_id(config: Config) -> str:
    """OpenAI tells a user's machines apart by this, so it is made once."""
    path = config.paths.state_dir / "identity" / "chatgpt-host"
    with suppress(FileNotFoundError, ValueError):
        return uuid.UUID(path.read_text().strip()).urn
    write_atomic(path, (made := uuid.uuid4().urn).encode())
    return made


async def _chatgpt(
    dialogue: Dialogue, agent: Agent, profile_id: str, host_id: str, base_url: str
) -> list[str]:
    file = chatgpt.grant_file(agent, profile_id)
    earlier = await file.read()
    client = OAuthClient(
        token_endpoint=f"{CHATGPT_ACCOUNTS}/oauth/token",
        client_id=earlier.client.client_id if earlier else _NEW_CLIENT,
        resource="https://api.openai.com/v1",
    )
    async with HttpClient() as http:
        try:
            grant = await _authorize(dialogue, http, client, host_id)
        except OAuthUnavailable as error:
            raise UserError(f"The sign-in did not finish: {error}. Try again.") from None
        if _PLAN_SCOPE not in grant.scope.split():
            raise UserError(
                "ChatGPT did not let clawtrio use the plan. That takes Plus or Pro, and your consent on its "
                "page. Or use an API key: `clawtrio models auth openai`."
            )
        await file.save(grant)
        with suppress(HttpError, msgspec.DecodeError):
            headers = {"authorization": f"Bearer {grant.access_token}"}
            reply = await http.request(
                "GET", f"{base_url}/models", headers=headers, max_bytes=_MAX_LIST_BYTES
            )
            return [
                each.slug
                for each in jsonio.decode(reply.body, _PlanModels).models
                if each.visibility == "list"
            ]
    return []


async def _authorize(dialogue: Dialogue, http: HttpClient, client: OAuthClient, host_id: str) -> Grant:
    is_new = client.client_id == _NEW_CLIENT
    with _redirect(CHATGPT_PORT) as redirect:
        attempt = Attempt(redirect_uri=redirect.uri.replace("/callback", "/auth/callback"))
        extra = {"ext_agent_host_id": host_id, "nonce": secrets.token_urlsafe()}
        extra |= {"agent_name_hint": "clawtrio"} if is_new else {}
        url = attempt.url(f"{CHATGPT_ACCOUNTS}/authorize?{urlencode(extra)}", client, _SCOPE)
        address = await redirect.wait(url, attempt.is_answered_by, dialogue.pasted_address)
    code = attempt.code_in(address)
    if is_new:
        if (issued := oauth.query_of(address).get("client_id", _NEW_CLIENT)) == _NEW_CLIENT:
            raise UserError("ChatGPT's answer names no client. Try again, and copy the whole address.")
        client = replace(client, client_id=issued)
    try:
        return await oauth.exchange_code(http, client, attempt, code, _SCOPE)
    except SignInNeeded as error:
        if not is_new:
            raise UserError(
                f"The sign-in did not finish: {error}. For another account, add --name."
            ) from None
    # OpenAI may refuse the code that came with a registration, and takes one for the registered client.
    await dialogue.progress("clawtrio is registered with ChatGPT, which now asks you to agree once more.")
    return await _authorize(dialogue, http, client, host_id)


def sign_in_to_openrouter(dialogue: Dialogue, provider: Provider) -> str:
    """An API key that the user has let OpenRouter make. It does not expire, so nothing renews it."""
    return dialogue.wait(
        "Signing in to OpenRouter.", partial(_openrouter, dialogue, required(provider.base_url).rstrip("/"))
    )


async def _openrouter(dialogue: Dialogue, base_url: str) -> str:
    oauth.require_secure(base_url)
    with Redirect() as redirect:
        # OpenRouter takes the name localhost, and returns no `state`. The path stands in for that.
        attempt = Attempt(redirect_uri=redirect.uri.replace("127.0.0.1", "localhost"))
        query = {
            "callback_url": f"{attempt.redirect_uri}/{attempt.state}",
            "code_challenge": attempt.challenge,
            "code_challenge_method": "S256",
        }
        address = await redirect.wait(
            f"{base_url.removesuffix('/api/v1')}/auth?{urlencode(query)}",
            lambda address: f"/{attempt.state}?" in address and "code" in oauth.query_of(address),
            dialogue.pasted_address,
        )
    fields = {
        "code": oauth.query_of(address)["code"],
        "code_verifier": attempt.verifier,
        "code_challenge_method": "S256",
    }
    async with HttpClient() as http:
        try:
            reply = await http.request(
                "POST",
                f"{base_url}/auth/keys",
                headers={"content-type": "application/json"},
                body=jsonio.dumps(fields),
                max_bytes=oauth.MAX_ANSWER_BYTES,
            )
            return jsonio.decode(reply.body, _RouterKey).key
        except HttpError as error:
            problem = str(error)
        except msgspec.DecodeError:
            problem = f"HTTP {reply.status}"
    raise UserError(f"OpenRouter gave no key ({problem}). Try again.")


def _redirect(usual_port: int) -> Redirect:
    try:
        return Redirect(usual_port)
    except UserError:
        return Redirect()
