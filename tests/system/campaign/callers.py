"""Those who call the gateway's port: a webhook's sender, and the owner with jobs and the queue."""

import http.client
import json
from contextlib import contextmanager

from clawtrio.errors import UserError
from clawtrio.gateway.client.json_socket import Closed
from tests.system.campaign.household import HOOK_TOKEN
from tests.system.campaign.record import Tag, tags_in

UNREACHABLE = (OSError, http.client.HTTPException, Closed, UserError)


@contextmanager
def _offering(record, line):
    """A message is accepted only if the block ends without an error."""
    tag = Tag(line.chat.id, line.chat.written + 1)
    record.not_accepted[tag] = "refused or cut off at the gateway's port"
    line.chat.written += 1
    yield tag
    del record.not_accepted[tag]


def post_hook(gateway, record, line, wish):
    with _offering(record, line) as tag:
        body = {"message": f"{tag} {wish}", "sessionKey": "door", "channel": "telegram", "to": line.address}
        response = gateway.http("POST", "/hooks/agent", body, {"Authorization": f"Bearer {HOOK_TOKEN}"})
        if response.status != 202:
            raise ConnectionRefusedError(response.text)
        record.receipts[tag] = json.loads(response.text)["runId"]


def add_job(gateway, record, line, due_ms):
    """It asks for no tool: a job that fails is run afresh, and would rightly call it again."""
    with gateway.api() as api, _offering(record, line) as tag:
        turn = {"kind": "agentTurn", "message": str(tag), "channel": "telegram", "to": line.address}
        schedule = {"kind": "at", "atMs": due_ms}
        job = {"name": "job", "schedule": schedule, "payload": turn, "deleteAfterRun": True}
        record.receipts[tag] = api.call("cron.add", job)["id"]


def ask_after(gateway, record, tags):
    """Note which of these hooks and jobs ended in an error."""
    with gateway.api() as api:
        for tag in tags & record.receipts.keys():
            if record.chats[tag.chat].source == "hook":
                runs = [api.call("agent.wait", {"runId": record.receipts[tag], "timeoutMs": 20})]
            else:
                runs = api.call("cron.runs", {"id": record.receipts[tag]})["entries"]
            if any(run["status"] == "error" for run in runs):
                record.failed_runs.add(tag)


def read_queue(gateway, record):
    """Note what is parked, and drop it, since the list shows only so many. Returns whether work waits."""
    with gateway.api() as api:
        queue = api.call("queue.list")
        for entry in queue["parked"]:
            record.parked.update(tags_in(entry["text"]))
        if queue["parked"]:
            api.call("queue.drop", {"ids": [entry["id"] for entry in queue["parked"]]})
    return bool(queue["waitingMessages"] or queue["waitingReplies"] or queue["parked"])
