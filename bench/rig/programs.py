"""How each measured program is set up and started. Settings not named here keep their defaults.

A peer is measured only where these variables name an installed copy:

BENCH_CLAWDBOT      the `clawdbot` package's folder in node_modules
BENCH_NODE          Node 22, if it is not the `node` on PATH
BENCH_NANOBOT       a Python with nanobot-ai, python-telegram-bot[socks,webhooks] and python-socks
TIKTOKEN_CACHE_DIR  a folder that holds the cl100k_base table, for nanobot

BENCH_RELEASE names the `clawtrio` command of another install, to compare a change with it in one run.
"""

import json
import os
import sys
from pathlib import Path

from bench.rig.certificates import certificates
from bench.rig.services import NOTE
from tests.support.cli import COMMAND, write_config
from tests.support.gateway import free_port

SHIMS = Path(__file__).parent.parent / "shims"
PEERS = {"nanobot": "BENCH_NANOBOT", "clawdbot": "BENCH_CLAWDBOT"}
# The programs that run only where a variable says where they are.
OPTIONAL = {"release": "BENCH_RELEASE", **PEERS}
# A peer may call home or listen on the network, so a run with peers has nothing but loopback.
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def _shared_config(home, services, **telegram):
    """Both gateways read this. It gives each chat a session of its own."""
    workspace = home / "clawd"
    workspace.mkdir(exist_ok=True)
    for number in (1, 2):
        (workspace / f"note{number}.txt").write_text(f"{NOTE}\n" + "Another line of the note.\n" * 20)
    provider = {"baseUrl": f"{services.url}/v1", "api": "openai-completions", "apiKey": "bench-key"}
    access = {"dmPolicy": "open", "allowFrom": ["*"]}
    accounts = {f"bot{n}": {"botToken": bot.token, **access} for n, bot in enumerate(services.bots)}
    return {
        "gateway": {"mode": "local", "port": free_port(), "auth": {"token": "bench-token-" + "0" * 24}},
        "models": {
            "providers": {
                "local": provider | {"models": [{"id": "small", "name": "small", **services.model_fields}]}
            }
        },
        "agents": {"defaults": {"model": {"primary": "local/small"}, "workspace": str(workspace)}},
        "session": {"dmScope": "per-channel-peer"},
        "channels": {"telegram": {"enabled": True, "accounts": accounts, **access, **telegram}},
    }


def clawtrio(home, services, command=COMMAND):
    write_config(home, _shared_config(home, services, apiRoot=services.url))
    return [command, "gateway"], certificates().for_openssl


def release(home, services):
    return clawtrio(home, services, os.environ[OPTIONAL["release"]])


def durable(home, services):
    command = [
        sys.executable,
        SHIMS / "durable_floor.py",
        services.url,
        *(bot.token for bot in services.bots),
    ]
    return command, certificates().for_openssl


def clawdbot(home, services):
    plugins = {"plugins": {"entries": {"telegram": {"enabled": True}}}}
    write_config(home, _shared_config(home, services) | plugins)
    # It transpiles its plugins into TMPDIR at its first start, which is not what a restart costs.
    cache = SHIMS.parent.parent / ".cache" / "bench-clawdbot"
    cache.mkdir(parents=True, exist_ok=True)
    entry = Path(os.environ["BENCH_CLAWDBOT"], "dist", "entry.js")
    preload = f"--import={(SHIMS / 'clawdbot.mjs').as_uri()} --disable-warning=ExperimentalWarning"
    env = {"TMPDIR": str(cache), "CLAWDBOT_DISABLE_BONJOUR": "1", "NODE_OPTIONS": preload}
    env |= {"BOT_API": services.url, **certificates().for_node}
    return [os.environ.get("BENCH_NODE", "node"), entry, "gateway"], env


def nanobot(home, services):
    config = {
        "gateway": {"port": free_port()},
        "providers": {"custom": {"apiBase": f"{services.url}/v1", "apiKey": "bench-key"}},
        "agents": {"defaults": {"provider": "custom", "model": "small"}},
        "channels": {"telegram": {"enabled": True, "token": services.bots[0].token, "allowFrom": ["*"]}},
    }
    (home / ".nanobot").mkdir()
    (home / ".nanobot" / "config.json").write_text(json.dumps(config))
    env = {"BOT_API": services.url, "TIKTOKEN_CACHE_DIR": os.environ.get("TIKTOKEN_CACHE_DIR", "")}
    return [os.environ["BENCH_NANOBOT"], SHIMS / "run_nanobot.py", "gateway"], env | certificates().for_httpx


PROGRAMS = {each.__name__: each for each in (clawtrio, release, durable, nanobot, clawdbot)}
ONE_ACCOUNT_ONLY = {"nanobot"}


def is_installed(name):
    return name not in OPTIONAL or bool(os.environ.get(OPTIONAL[name]))
