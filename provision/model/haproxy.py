"""haproxy's config: one marked block is provision's, and the rest is the user's."""

import re
from collections.abc import Iterator, Mapping

_BEGIN, _END = "# BEGIN provision: the Kubernetes API", "# END provision"
_BLOCK = re.compile(rf"(?ms)^{_BEGIN}\n.*?^{_END}$\n?")
# It follows the user's defaults, which are mostly for HTTP, so it sets all that matters. The long timeouts are for
# watches and `kubectl exec`, and a dead server's connections are cut so that kubelets move on at once.
_LISTEN = """\
listen provision-kubernetes-api
    bind :{port}
    mode tcp
    option tcplog
    option redispatch 1
    retries 3
    balance roundrobin
    timeout connect 3s
    timeout check 5s
    timeout client 4h
    timeout server 4h
    option httpchk GET /readyz
    http-check expect status 200
    default-server check check-ssl verify none inter 2s fastinter 500ms fall 3 rise 1
    default-server downinter 500ms on-marked-down shutdown-sessions
"""


def block(port: int, servers: Mapping[str, str]) -> str:
    lines = "".join(f"    server {name} {address}\n" for name, address in servers.items())
    return f"{_BEGIN}\n{_LISTEN.format(port=port)}{lines}{_END}\n"


def has_block(config: str) -> bool:
    return bool(_BLOCK.search(config))


def port_of_block(config: str) -> int | None:
    bind = re.search(r"bind :(\d{1,5})", found[0]) if (found := _BLOCK.search(config)) else None
    return int(bind[1]) if bind else None


def with_block(config: str, new: str) -> str:
    return _BLOCK.sub(lambda _: new, config) if has_block(config) else f"{config.rstrip()}\n\n{new}"


def frontend_on(config: str, port: int) -> str | None:
    """The user's frontend that listens on this port."""
    for name, keyword, values in _settings(config):
        ranges = re.findall(r":(\d{1,5})(?:-(\d{1,5}))?(?:,|$)", values[0]) if keyword == "bind" and values else ()
        if any(int(low) <= port <= int(high or low) for low, high in ranges):
            return name
    return None


def servers_behind(config: str, frontend: str) -> set[str]:
    """Their addresses, without ports."""
    settings = list(_settings(config))
    own = (values for name, keyword, values in settings if name == frontend and keyword.endswith("_backend"))
    sections = {frontend, *(values[0] for values in own if values)}
    return {
        values[1].partition(":")[0]
        for name, keyword, values in settings
        if name in sections and keyword == "server" and values[1:]
    }


def _settings(config: str) -> Iterator[tuple[str, str, list[str]]]:
    """Each of the user's lines, with the name of its section."""
    section = ""
    for line in _BLOCK.sub("", config).splitlines():
        keyword, *values = line.partition("#")[0].split() or [""]
        if keyword in ("global", "defaults", "frontend", "backend", "listen", "peers"):
            section = values[0] if values else keyword
        else:
            yield section, keyword, values
