import os

import pytest

from tests.fakes.model import Call, Reply
from tests.support.services import require
from tests.system.e2e.conftest import gateway, model  # noqa: F401


@pytest.fixture
def engine(tmp_path):
    """A client of the engine that .ci/run starts. No test touches the machine's own."""
    import docker

    host = require(os.environ.get("TEST_DOCKER_HOST"), "A Docker engine in TEST_DOCKER_HOST")
    with docker.APIClient(host) as api:
        api.host = host
        api.mine = {"label": f"clawtrio.stateDir={tmp_path / '.clawdbot'}"}
        yield api
        for container in api.containers(all=True, filters=api.mine):
            try:
                api.remove_container(container, force=True)
            except docker.errors.APIError as error:
                assert error.status_code in (404, 409)
        for image in api.images(filters=api.mine):
            api.remove_image(image, force=True)


@pytest.fixture
def use(model):  # noqa: F811
    """Have the agent of a chat call one tool, and return what the tool answered."""

    def call(chat, tool, /, *, text="go", **arguments):
        model.script(Reply(calls=[Call(tool, arguments)]), "Done.")
        count = len(chat.texts) + 1
        chat.write(text)
        assert chat.bot.wait_for_texts(chat.id, count, timeout=90)[-1] == "Done."
        return model.requests[-1].messages[-1].text

    return call
