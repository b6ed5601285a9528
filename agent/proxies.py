"""The proxy variables, as desktops and companies set them."""

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

SCHEMES = ("http", "https", "socks5", "socks5h")
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def proxy_for(url: str) -> str | None:
    """The proxy through which to reach `url`. This machine is always reached directly."""
    proxies, parts = getproxies_environment(), urlsplit(url)
    kind = parts.scheme if parts.scheme in proxies else "all"
    host = (parts.hostname or "").rstrip(".")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    exempt = ["localhost", "127.0.0.0/8", "::1", "0.0.0.0", *_entries(proxies.get("no", ""))]
    if not proxies.get(kind, "").strip() or any(_covers(entry, host, port) for entry in exempt):
        return None
    proxy = _as_url(proxies[kind])
    if proxy.partition("://")[0] not in SCHEMES:
        raise ValueError(f"{kind.upper()}_PROXY must begin with http://, https:// or socks5://")
    return proxy


def spell_out_proxies(url: str | None = None) -> None:
    """Restate the variables for a library that reads them itself, and knows only plain forms.

    Ranges and patterns have no plain form, so the host of `url` is listed if one covers it.
    """
    proxies = getproxies_environment()
    if not proxies.keys() & {"http", "https", "all"}:
        return
    for name, value in list(os.environ.items()):
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy") and value.strip():
            os.environ[name] = _as_url(value)
    exempt = _entries(proxies.get("no", ""))
    if "*" in exempt:
        os.environ["no_proxy"] = "*"
        return
    # httpx cannot start while the list holds an IPv6 range or brackets.
    plain = [entry.removeprefix("*.") for entry in exempt if not re.search(r"\[|:.*/", entry)]
    direct = [urlsplit(url).hostname or ""] if url and not proxy_for(url) else []
    os.environ["no_proxy"] = ",".join(dict.fromkeys([*plain, *LOOPBACK, *direct]))


def _as_url(proxy: str) -> str:
    scheme, _, rest = proxy.strip().rpartition("://")
    # GNOME writes "socks", and means version 5.
    scheme = {"": "http", "socks": "socks5"}.get(scheme.lower(), scheme.lower())
    return f"{scheme}://{rest}"


def _entries(listed: str) -> list[str]:
    return re.findall(r"[^\s,;|]+", re.sub(r"https?://", "", listed.lower()))


def _covers(entry: str, host: str, port: int) -> bool:
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", entry := entry.rstrip("/")):
        return int(with_port[2]) == port and _covers(with_port[1], host, port)
    if entry == "<local>":
        return not re.search(r"[.:]", host)
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    name = entry.removeprefix("*.").strip(".")
    return fnmatchcase(host, name) or fnmatchcase(host, f"*.{name}")
