"""Runs the gateway in this process. All that this module imports stays in memory for as long."""

import logging

from clawtrio.cli.import_dialog import offer_at_first_start
from clawtrio.cli.progress import log_handler
from clawtrio.config import Config, ConfigError, load_config
from clawtrio.config.checks import advice
from clawtrio.errors import CannotStart
from clawtrio.gateway.auth.secret import Secret
from clawtrio.gateway.log_buffer import LOG_BUFFER
from clawtrio.heap import drop_leftovers
from clawtrio.setup.journald import adapt_to_journal
from clawtrio.state_lock import own_state

_LEVELS = {"silent": 100, "fatal": 50, "error": 40, "warn": 30, "info": 20, "debug": 10, "trace": 10}


def run_gateway(
    port: int | None = None,
    bind: str | None = None,
    token: str | None = None,
    password: str | None = None,
    *,
    verbose: bool = False,
) -> None:
    offer_at_first_start()
    try:
        config = load_config()
    except ConfigError as error:
        raise CannotStart(str(error)) from None
    with own_state(config.paths.state_dir):
        _start_log(config, verbose)

        import trio

        # The app's modules can then use the memory that importing Trio left behind.
        drop_leftovers()

        from clawtrio.app import serve
        from clawtrio.gateway.listener import ListenOptions

        secret = None
        if token := (token or "").strip():
            secret = Secret("token", token)
        elif password:
            secret = Secret("password", password)
        trio.run(serve, config, ListenOptions(port, bind, secret))


def _start_log(config: Config, verbose: bool) -> None:
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", handlers=[log_handler()]
    )
    adapt_to_journal(logging.root.handlers[0])
    log = logging.getLogger("clawtrio")
    log.addHandler(LOG_BUFFER)
    log.setLevel(logging.DEBUG if verbose else _LEVELS[config.logging.level])
    for warning in (*config.warnings, *advice(config)):
        log.warning("%s", warning)
