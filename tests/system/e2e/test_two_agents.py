import json


def test_two_bots_reach_two_agents_with_their_own_persona_history_and_key(gateway, model, telegram, bot):
    office = telegram.add_bot("office_bot")
    for agent in ("home", "work"):
        (workspace := gateway.home / agent).mkdir()
        (workspace / "SOUL.md").write_text(f"soul of {agent}")
        (agent_dir := gateway.state / "agents" / agent / "agent").mkdir(parents=True)
        profiles = {"fake:default": {"type": "api_key", "provider": "fake", "key": f"key-of-{agent}"}}
        (agent_dir / "auth-profiles.json").write_text(json.dumps({"version": 1, "profiles": profiles}))
    gateway.start(
        agents={"list": [{"id": "home", "workspace": "~/home"}, {"id": "work", "workspace": "~/work"}]},
        bindings=[{"agentId": "work", "match": {"channel": "telegram", "accountId": "office"}}],
        channels={"telegram": {"accounts": {"office": {"botToken": office.token}}}},
    )

    bot.dm(1001, "my code is 4711")
    assert "my code is 4711" in bot.wait_for_texts(1001)[0]
    office.dm(1001, "any news?")
    assert "any news?" in office.wait_for_texts(1001)[0]
    bot.dm(1001, "what was it?")
    bot.wait_for_texts(1001, 2)

    first, at_work, second = model.requests
    assert (first.key, at_work.key) == ("key-of-home", "key-of-work")
    assert "soul of work" in at_work.system
    assert "soul of home" not in at_work.all_text
    assert "4711" not in at_work.all_text
    assert "4711" in second.all_text
    assert second.system == first.system
    assert gateway.stop() == 0
    assert "agent:work:main" in json.loads((gateway.state / "agents/work/sessions/sessions.json").read_text())
