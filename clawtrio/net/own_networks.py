"""The IPv6 networks that this host is on, and its IPv4 addresses, as the kernel lists them.

A home network's IPv6 addresses are global, so no fixed list of ranges can tell them from the internet's.
"""

from ipaddress import IPv4Address, IPv6Network
from itertools import islice
from pathlib import Path

# Not /proc/net, which a service does not have under systemd's ProcSubset=pid.
_TABLES = Path("/proc/self/net")
_MAX_ROWS = 10_000
_SUBNET_BITS = 64
# A route that is wider than a site's prefix leads to the internet, as a VPN's `2000::/3` does.
_SITE_BITS = 48


def own_networks() -> list[IPv6Network]:
    """Blocks. Nothing is cached, because providers change a home's prefix without notice."""
    try:
        return _networks(_rows("if_inet6"), _rows("ipv6_route"))
    except (OSError, ValueError):
        # Any address might then be a neighbour's. A kernel without IPv6 has no tables, and loses nothing.
        return [IPv6Network("::/0")]


def is_own(address: IPv4Address) -> bool:
    """Blocks. A rented server has a public address, at which it reaches itself from behind its firewall."""
    try:
        rows = _rows("fib_trie")
    except OSError:
        return False  # Some sandboxed kernels lack the table, and no page at all could be fetched there.
    # Each address has a line, which is followed by one for each of its routes.
    leaf = ""
    for row in rows:
        leaf = row[-1] if "|--" in row else leaf
        if "LOCAL" in row and leaf == str(address):
            return True
    return False


def _rows(table: str) -> list[list[str]]:
    with (_TABLES / table).open(encoding="ascii", errors="replace") as lines:
        return [line.split() for line in islice(lines, _MAX_ROWS)]


def _networks(addresses: list[list[str]], routes: list[list[str]]) -> list[IPv6Network]:
    # DHCPv6 assigns an address as a /128, though its neighbours share the /64.
    subnets = [_network(address, min(int(bits, 16), _SUBNET_BITS)) for address, _, bits, *_ in addresses]
    routed = []
    for destination, bits, _, _, next_hop, *_ in routes:
        network = _network(destination, int(bits, 16))
        is_on_link = int(next_hop, 16) == 0
        # A router may announce the home's whole prefix, which holds its other subnets too.
        if network.prefixlen >= _SITE_BITS and (is_on_link or any(map(network.overlaps, subnets))):
            routed.append(network)
    return subnets + routed


def _network(digits: str, bits: int) -> IPv6Network:
    return IPv6Network((int(digits, 16), bits), strict=False)
