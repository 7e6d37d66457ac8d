"""Says what joining or parting ids would give to whom, so that the owner is asked first. It blocks."""

from clawtrio.config import agent_ids
from clawtrio.people.folders import store_of
from clawtrio.people.household import Household


def link_warning(
    before: Household, after: Household, known_id: str, *, asks_for_owner: bool = True
) -> str | None:
    """None unless the ids that join `known_id` have written as someone else, or one becomes an owner's."""
    person = after.person(known_id)
    assert person
    joining = [each for each in person.ids if before.home_of(each) != before.home_of(known_id)]
    written = [each for each in joining if _has_written(before, each)]
    raised = [each for each in person.ids if not ((was := before.person(each)) and was.role == "owner")]
    raises = asks_for_owner and person.role == "owner" and joining and raised
    if not (written or raises):
        return None
    text = [f"{_called(before, each)} has already written, as someone else." for each in written]
    text.append(
        f"{' and '.join(person.ids)} become one person, {person.name}: "
        f"each can read the other's conversations, notes, files and reminders{_agents(after, person.home)}."
    )
    if person.role == "owner" and raised:
        who = ", ".join(_called(before, each) for each in raised)
        text.append(f"That gives {who} an owner's rights, such as running commands on this machine.")
    return " ".join(text)


def unlink_warning(before: Household, after: Household, person_id: str) -> str | None:
    """None unless the id stays in the household, and what its person kept is stored under it."""
    person = before.person(person_id)
    assert person
    if not after.person(person_id):
        return None
    if after.agents_held_by([person_id]) or (person.home == person_id and _has_written(before, person_id)):
        return (
            f"{person_id} keeps what is stored under that id, also what {person.name} added while they were "
            f"linked: its conversations, notes, files and reminders{_agents(after, person_id)}."
        )
    return None


def _has_written(household: Household, person_id: str) -> bool:
    """A guest whom nothing lists has a folder, and no record."""
    config = household.config
    return any(each.id == person_id for each in household.records.heard) or any(
        store_of(config, agent_id, person_id).is_dir() for agent_id in agent_ids(config)
    )


def _called(household: Household, person_id: str) -> str:
    person = household.person(person_id)
    return f"{person.name} ({person_id})" if person and person.name != person_id else person_id


def _agents(household: Household, home: str) -> str:
    held = household.agents_held_by([home])
    return f", with the workspace and main session of {', '.join(held)}" if held else ""
