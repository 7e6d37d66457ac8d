import pytest

from clawtrio.config import config_from_dict
from clawtrio.messages import Rights
from clawtrio.tools.policy import policy_for


@pytest.mark.parametrize(
    ("asked", "sandboxed", "allowed"), [(False, False, False), (True, False, True), (False, True, True)]
)
def test_it_runs_commands_on_the_host_only_when_asked(tmp_path, asked, sandboxed, allowed):
    data = {"models": {"embedded": {"tools": True, "hostExec": asked}}, "tools": {"allow": ["*"]}}
    config = config_from_dict(data, environ={"HOME": str(tmp_path)})
    policy = policy_for(
        config, "main", "agent:main:main", "embedded", "any", sandboxed, "rw", Rights(trusted=True)
    )
    assert [policy.verdict(tool).allowed for tool in ("exec", "process", "read")] == [allowed, allowed, True]
