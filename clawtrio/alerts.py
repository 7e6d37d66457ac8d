"""Faults that need a person. The parts that find them report them here, and the owner is told."""

from collections.abc import Iterable

import msgspec
import trio

from clawtrio.clock import now_ms


class Alert(msgspec.Struct, frozen=True):
    """One fault that lasts until someone acts. No field holds a secret, or anyone's messages.

    The fields are plain text, with commands and names in backticks.
    """

    # The same for as long as it is the same fault, also across restarts. Unique in its scope.
    key: str
    # What is wrong, in a sentence or two.
    problem: str
    # What to do about it.
    fix: str
    # What the owner is told once it is over. It is not said while another alert of the scope has the same.
    resolved: str
    # The owner has heard of it in another way, so it is only listed.
    is_told: bool = False


class Alerts:
    """The current alerts, by scope: a name for the part that reports them, such as `disk`."""

    def __init__(self) -> None:
        self.by_scope: dict[str, tuple[Alert, ...]] = {}
        # When each fault began, by its scope and `Alert.resolved`, which all stages of a fault share.
        self.since_ms: dict[tuple[str, str], int] = {}
        self.changed = trio.lowlevel.ParkingLot()
        # Whether word of a current alert has reached the owner.
        self.is_owner_told = False

    @property
    def current(self) -> list[tuple[str, Alert]]:
        """Each with its scope. Whatever shows alerts shows this list."""
        return [(scope, alert) for scope in sorted(self.by_scope) for alert in self.by_scope[scope]]

    def report(self, scope: str, alerts: Iterable[Alert]) -> None:
        """Replace all alerts of a scope.

        Report none only once the part is known to work: that ends the alerts of an earlier run too.
        """
        if (current := tuple(alerts)) != self.by_scope.get(scope):
            self.by_scope[scope] = current
            faults = ((scope, alert.resolved) for scope, alert in self.current)
            self.since_ms = {fault: self.since_ms.get(fault) or now_ms() for fault in faults}
            self.changed.unpark_all()
