"""`clawtrio mcp`: tries each configured MCP server, and shows its tools or what is wrong."""

import argparse
from typing import TYPE_CHECKING, Any

from clawtrio.cli.output import load, print_json, print_table, print_text
from clawtrio.errors import UserError, first_cause

if TYPE_CHECKING:
    from clawtrio.config import Config


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(agent=None, json=False)
    actions = parser.add_subparsers(title="actions", metavar="ACTION")
    listing = actions.add_parser(
        "list", help="connect to each server and show its tools (the default action)"
    )
    listing.add_argument("--agent", metavar="ID", help="only the servers that this agent has")
    listing.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    import trio

    from clawtrio.config import existing_agent_id
    from clawtrio.tools.sharing import users_of

    config = load()
    agent_id = existing_agent_id(config, args.agent) if args.agent else None
    reports = trio.run(_survey, config, agent_id)
    if args.json:
        print_json({"servers": reports})
    elif not reports:
        print_text("No MCP servers. Add one under mcp.servers in the config.")
    else:
        for report in reports:
            owner = f"agent {report['agent']}" if report["agent"] else "global"
            state = f"failed: {report['error']}" if report["error"] else report["state"]
            users = users_of(report["sharedWith"], is_agents=bool(report["agent"]))
            print_text(f"{report['name']} ({owner}, {report['transport']}, for {users}): {state}")
            summaries = [
                (tool["name"], tool["description"].partition("\n")[0][:80]) for tool in report["tools"]
            ]
            print_table((), [(f"  {name}", summary) for name, summary in summaries])
    return int(any(report["error"] for report in reports))


async def _survey(config: "Config", agent_id: str | None) -> list[dict[str, Any]]:
    import trio

    from clawtrio.tools.mcp.server import Server, configured, keys_for
    from clawtrio.tools.mcp.translate import description_of
    from clawtrio.tools.tool import ToolError

    async def fill(report: dict[str, Any], server: Server) -> None:
        try:
            async with server.connect() as client:
                tools = [{"name": name, "description": description_of(t)} for name, t in server.tools.items()]
                report.update(state="ok", protocolVersion=client.version, tools=tools)
        except* (ToolError, UserError, OSError) as group:
            report.update(state="failed", error=str(first_cause(group)))

    servers = configured(config)
    reports: list[dict[str, Any]] = []
    async with trio.open_nursery() as nursery:
        for key in keys_for(servers, agent_id) if agent_id else servers:
            settings = servers[key]
            reports.append(
                {
                    "name": key[1],
                    "agent": key[0],
                    "transport": "http" if settings.url else "stdio",
                    "sharedWith": settings.shared_with,
                    "state": "disabled",
                    "protocolVersion": None,
                    "error": None,
                    "tools": [],
                }
            )
            if settings.enabled:
                nursery.start_soon(fill, reports[-1], Server(key, settings, config.paths.home))
    return reports
