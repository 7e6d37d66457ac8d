"""The host's own IPv6 networks are not public. The kernel's tables are made up, and nothing is dialled."""

import threading
from ipaddress import ip_address, ip_interface

import pytest
import trio

from clawtrio.config.schema.browser import Browser
from clawtrio.net import own_networks
from clawtrio.net.public import is_public
from clawtrio.tools.browser.guard import may_connect
from clawtrio.tools.web import Web
from tests.tools.kit import Turn


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(own_networks, "_TABLES", tmp_path)

    def host(*addresses, routes=()):
        with (tmp_path / "if_inet6").open("w") as table:
            for each in map(ip_interface, addresses):
                print(f"{int(each):032x} 02 {each.network.prefixlen:02x} 00 00     eth0", file=table)
        with (tmp_path / "ipv6_route").open("w") as table:
            for destination, router in routes:
                each = ip_interface(destination)
                start = f"{int(each):032x} {each.network.prefixlen:02x} {0:032x} 00"
                print(
                    f"{start} {int(ip_address(router)):032x} 00000100 00000001 00000000 00000001 eth0",
                    file=table,
                )

    return host


@pytest.mark.parametrize(
    ("address", "public"),
    [
        ("2a00:1:2:300::5", False),
        ("2a00:1:2:300:ffff::1", False),
        ("2a00:1:2:3ff::1", False),
        ("2a00:7:7:7::1", False),
        ("2002:101:101:1::9", False),
        ("2a00:1:2:400::1", True),
        ("2a00:8:8:8::1", True),
        ("64:ff9b::1.1.1.1", True),
        ("1.1.1.1", True),
    ],
)
def test_own_subnets_and_on_link_routes_are_refused_but_not_the_internet(host, address, public):
    routes = [
        ("::/0", "fe80::1"),
        ("2000::/3", "::"),
        ("64:ff9b::/96", "::"),
        ("2a00:1:2:300::/56", "fe80::1"),
        ("2a00:7:7:7::/64", "::"),
        ("2a00:8:8::/48", "fe80::1"),
    ]
    host("::1/128", "2a00:1:2:300::5/64", "2002:101:101:1::1/64", routes=routes)
    assert is_public(ip_address(address)) is public


def test_a_new_prefix_counts_at_once_and_a_lone_address_stands_for_its_subnet(host):
    neighbour = ip_address("2a00:1:2:3::9")
    host()
    assert is_public(neighbour)
    host("2a00:1:2:3::5/128")
    assert not is_public(neighbour)
    assert not may_connect(Browser(), "nas.example", 80, neighbour)
    assert may_connect(Browser(allow_hosts=("nas.example",)), "nas.example", 80, neighbour)


def test_without_readable_tables_only_ipv4_is_public(host, tmp_path):
    assert (is_public(ip_address("2a00:1::1")), is_public(ip_address("1.1.1.1"))) == (False, True)
    host()
    (tmp_path / "if_inet6").write_text("not a table\n")
    assert not is_public(ip_address("2a00:1::1"))


async def test_web_fetch_dials_no_neighbour_and_reads_the_tables_off_the_loop(host, tmp_path, monkeypatch):
    dialled, readers, rows = [], set(), own_networks._rows

    async def dial(address, port):
        dialled.append(address)
        raise OSError

    monkeypatch.setattr(trio, "open_tcp_stream", dial)
    monkeypatch.setattr(own_networks, "_rows", lambda name: readers.add(threading.get_ident()) or rows(name))
    host("2a00:1:2:3::5/64")
    turn = Turn(tmp_path, Web().tools)
    assert "only public" in await turn.error("web_fetch", url="http://[2a00:1:2:3::9]/")
    assert "cannot reach" in await turn.error("web_fetch", url="http://[2a00:1:2:4::9]/")
    assert dialled == ["2a00:1:2:4::9"]
    assert readers and threading.get_ident() not in readers


def test_the_hosts_own_public_ipv4_address_is_refused(host, tmp_path):
    host("::1/128")
    leaves = {
        "1.1.1.0": "/24 link UNICAST",
        "1.1.1.7": "/32 link UNICAST\n/32 host LOCAL",
        "1.1.1.9": "/32 link UNICAST",
    }
    table = "".join(f"     |-- {address}\n        {routes}\n" for address, routes in leaves.items())
    (tmp_path / "fib_trie").write_text(f"Main:\n  +-- 0.0.0.0/0 3 0 5\n{table}")

    addresses = ["1.1.1.0", "1.1.1.7", "::ffff:1.1.1.7", "1.1.1.9"]
    assert [is_public(ip_address(each)) for each in addresses] == [True, False, False, True]
