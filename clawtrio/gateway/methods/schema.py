"""The JSON Schema of the API, made from the Structs that the handlers take and give."""

from typing import Any

import msgspec

from clawtrio.gateway.auth.connect import ConnectParams
from clawtrio.gateway.auth.scopes import EVENTS
from clawtrio.gateway.methods.table import SCOPES, load
from clawtrio.protocol import PROTOCOL, Event, Request, Response


def api_schema() -> dict[str, Any]:
    frames = {"request": Request, "response": Response, "event": Event, "connect": ConnectParams}
    kinds = [*frames.values(), *(kind for name in SCOPES for kind in (load(name).params, load(name).result))]
    schemas, definitions = msgspec.json.schema_components(kinds)
    in_order = iter(schemas)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The clawtrio gateway API",
        "protocol": PROTOCOL,
        "frames": {name: next(in_order) for name in frames},
        "methods": {
            name: {"scope": scope, "params": next(in_order), "result": next(in_order)}
            for name, scope in SCOPES.items()
        },
        "events": {name: {"scope": scope} for name, scope in EVENTS.items()},
        "$defs": definitions,
    }
