"""The proxy that the environment names for an address. All clients follow the same rules."""

import os
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from stepeval_ext.core.errors import InputError

if TYPE_CHECKING:
    import aiohttp

_SCHEMES = ("http", "https", "socks5", "socks5h")


def add_socks_version() -> None:
    """Rewrite `socks://` in the environment. Desktops set it so, and no HTTP library accepts it."""
    for name, value in list(os.environ.items()):
        if name.lower().endswith("_proxy") and value.startswith("socks://"):
            os.environ[name] = value.replace("socks://", "socks5h://", 1)


def proxy_for(url: str) -> str | None:
    """Return the proxy for `url` from `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy`."""
    from requests import utils

    add_socks_version()
    no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    # requests reads .example.com, and not *.example.com.
    proxy = utils.select_proxy(url, utils.get_environ_proxies(url, no_proxy.replace("*.", ".")))
    if not proxy:
        return None
    proxy = proxy.strip() if "://" in proxy else f"http://{proxy.strip()}"
    try:
        parts = urlsplit(proxy)
        has_port = parts.port or parts.scheme.startswith("http")
        if parts.scheme in _SCHEMES and parts.hostname and has_port:
            return proxy
    except ValueError:
        pass
    raise InputError(
        "The proxy in https_proxy, http_proxy or all_proxy cannot be used. Write it as "
        "http://HOST:PORT or socks5://HOST:PORT, or unset it."
    )


def open_session(url: str, **options: Any) -> "aiohttp.ClientSession":
    """Return a session for the host of `url`, with no limit on its connections."""
    import aiohttp
    from aiohttp_socks import ProxyConnector

    proxy = proxy_for(url)
    if proxy and proxy.startswith("socks"):
        # The proxy looks the name up, as with httpx: the local answer may be wrong.
        address = proxy.replace("socks5h://", "socks5://", 1)
        socks = ProxyConnector.from_url(address, rdns=True, limit=0)
        return aiohttp.ClientSession(connector=socks, **options)
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), proxy=proxy, **options)
