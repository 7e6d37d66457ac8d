"""How each measured program is set up and started. Settings not named here keep their defaults.

A peer or another install is measured only where a variable names it; bench/README.md lists them.
"""

import json
import os
import shlex
import sys
from pathlib import Path

from bench.rig.certificates import certificates
from tests.support.cli import COMMAND, write_config
from tests.support.gateway import free_port

SHIMS = Path(__file__).parent.parent / "shims"
PEERS = {"nanobot": "BENCH_NANOBOT", "clawdbot": "BENCH_CLAWDBOT", "openclaw": "BENCH_OPENCLAW"}
# The programs that run only where a variable says where they are.
OPTIONAL = {"release": "BENCH_RELEASE", **PEERS}
# A peer may call home or listen on the network, so a run with peers has nothing but loopback.
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_TELEGRAM_PLUGIN = {"plugins": {"entries": {"telegram": {"enabled": True}}}}


def _shared_config(home, services, **telegram):
    """clawtrio, Clawdbot and OpenClaw read this. It gives each chat a session of its own."""
    workspace = home / "clawd"
    workspace.mkdir(exist_ok=True)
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


def _node_env(name):
    # A first start compiles code into TMPDIR, which is not what a restart costs.
    cache = SHIMS.parent.parent / ".cache" / f"bench-{name}"
    cache.mkdir(parents=True, exist_ok=True)
    return {"TMPDIR": str(cache), f"{name.upper()}_DISABLE_BONJOUR": "1", **certificates().for_node}


def _with_own(home, *folders):
    """The command under which a peer finds part of its home in these folders, whatever TMPDIR says."""
    own = shlex.quote(str(home / "tmp"))
    mounts = "".join(f"mkdir -p -m 700 {own} {each} && mount --bind {own} {each} && " for each in folders)
    return ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "sh"]


def clawdbot_command():
    return [os.environ.get("BENCH_NODE", "node"), Path(os.environ["BENCH_CLAWDBOT"], "dist", "entry.js")]


def clawdbot(home, services):
    write_config(home, _shared_config(home, services) | _TELEGRAM_PLUGIN)
    preload = f"--import={(SHIMS / 'clawdbot.mjs').as_uri()} --disable-warning=ExperimentalWarning"
    env = _node_env("clawdbot") | {"NODE_OPTIONS": preload, "BOT_API": services.url}
    return [*_with_own(home, "/tmp/clawdbot"), *clawdbot_command(), "gateway"], env


def openclaw(home, services):
    # Its first turn alone can take longer than the usual patience.
    services.patience_seconds = 120
    config = _shared_config(home, services, apiRoot=services.url) | _TELEGRAM_PLUGIN
    (home / ".openclaw").mkdir()
    (home / ".openclaw" / "openclaw.json").write_text(json.dumps(config))
    command = [
        os.environ.get("BENCH_OPENCLAW_NODE", "node"),
        Path(os.environ["BENCH_OPENCLAW"], "openclaw.mjs"),
    ]
    # Its manual advises this on a small host: it saves a second Node process.
    env = _node_env("openclaw") | {"OPENCLAW_NO_RESPAWN": "1"}
    return [*_with_own(home, "/tmp/openclaw", "/tmp/openclaw-state-locks-0"), *command, "gateway"], env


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


PROGRAMS = {each.__name__: each for each in (clawtrio, release, durable, nanobot, clawdbot, openclaw)}
ONE_ACCOUNT_ONLY = {"nanobot"}


def is_installed(name):
    return name not in OPTIONAL or bool(os.environ.get(OPTIONAL[name]))
