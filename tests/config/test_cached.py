from clawtrio.config import config_from_dict
from clawtrio.config.cached import MAX_RESULTS, cached_per_config


def recording():
    calls = []

    @cached_per_config
    def profile(config, name):
        calls.append(name)
        return config.tools.profile, name

    return profile, calls


def test_a_result_is_shared_only_by_the_same_config_and_arguments():
    profile, calls = recording()
    old, new = (config_from_dict({"tools": {"profile": name}}) for name in ("full", "minimal"))
    asked = [(old, "a"), (old, "b"), (old, "a"), (new, "a"), (old, "a")]
    assert [profile(*each) for each in asked] == [(config.tools.profile, name) for config, name in asked]
    assert calls == ["a", "b", "a", "a"]


def test_the_results_are_bounded():
    profile, calls = recording()
    config = config_from_dict({})
    for name in (*range(MAX_RESULTS + 1), 0):
        profile(config, name)
    assert calls.count(0) == 2
