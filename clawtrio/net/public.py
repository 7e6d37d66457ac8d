"""Which IP addresses a URL chosen by a model may lead to.

The ranges are listed here because `ipaddress.is_global` differs between Python releases.
"""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

from clawtrio.net.own_networks import is_own, own_networks

_RESERVED_V4 = [
    IPv4Network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",  # Carrier-grade NAT, and Tailscale.
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's service to its own machines.
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",  # Multicast, unassigned and broadcast.
    )
]
_GLOBAL_V6 = IPv6Network("2000::/3")
# Protocol assignments (Teredo among them), and documentation.
_RESERVED_V6 = [IPv6Network(network) for network in ("2001::/23", "2001:db8::/32", "3fff::/20")]
_NAT64 = IPv6Network("64:ff9b::/96")


def is_public(address: IPv4Address | IPv6Address) -> bool:
    """An IPv6 address that stands for an IPv4 one is judged as that one. Reading our networks blocks."""
    if isinstance(address, IPv4Address):
        return not (any(address in network for network in _RESERVED_V4) or is_own(address))
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    if address.ipv4_mapped is not None:
        return is_public(address.ipv4_mapped)
    if any(address in network for network in own_networks()):
        return False
    if address.sixtofour is not None:
        return is_public(address.sixtofour)
    return address in _GLOBAL_V6 and not any(address in network for network in _RESERVED_V6)
