"""Who may talk to an agent: policies, allowlists, pairing and mentions, once for all channels."""

from clawtrio.access.gate import Admit, Drop, Gate, Pair, Unanswered, why_unanswered
from clawtrio.access.mentions import Mentions
from clawtrio.access.pairing import (
    Pairing,
    PairingRequest,
    approve_code,
    pairing_notice,
    revoke_sender,
    waiting_requests,
)

__all__ = [
    "Admit",
    "Drop",
    "Gate",
    "Mentions",
    "Pair",
    "Pairing",
    "PairingRequest",
    "Unanswered",
    "approve_code",
    "pairing_notice",
    "revoke_sender",
    "waiting_requests",
    "why_unanswered",
]
