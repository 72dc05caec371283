"""kubeadm init and join as a course teaches them: with flags, and with a file only for what no flag can say."""

import shlex

import yaml

from provision.decide.runtimes import needs_docker_gate
from provision.model.documents import Document, dig
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.paths import INIT_CONFIG, JOIN_CONFIG
from provision.model.runtimes import PROGRAMS, SOCKETS
from provision.model.scripts import subshell, write
from provision.model.spec import ClusterSpec, NodeSpec
from provision.model.version import Version
from provision.tasks.cluster.kubeadm_config import (
    INSTALLED_VERSION,
    join_config_with,
    own_resolvers,
    stock_init_documents,
)

# The one line to copy comes later, from `kubeadm token create`, which also serves for every node after the first day.
_JOIN_LINE = "show-join-command"


def init_by_hand(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> str:
    version = cluster.kubernetes
    skipped = [_JOIN_LINE] if version.series >= (1, 26) else []
    if _init_needs_a_file(cluster):
        stand_in = Version(*version.series, 999) if version.patch is None else version
        init, *others = stock_init_documents(cluster, node, stand_in)
        init |= {"skipPhases": [*init.get("skipPhases", ()), *skipped]} if skipped else {}
        text = yaml.safe_dump_all([init, *others], sort_keys=False, default_flow_style=None, width=110)
        fill = {f"v{stand_in}": INSTALLED_VERSION} if version.patch is None else None
        return f"{write(INIT_CONFIG, text, 0o600, fill)}\nkubeadm init --config {INIT_CONFIG}"
    exact = f'"{INSTALLED_VERSION}"' if version.patch is None else f"v{version}"
    lines = [
        f"kubeadm init --kubernetes-version {exact} --apiserver-advertise-address {node.node_ip}",
        f"--pod-network-cidr {cluster.pod_cidr} --service-cidr {cluster.service_cidr}"
        + (f" --control-plane-endpoint {cluster.endpoint}" if cluster.endpoint else ""),
        shlex.join([*_registration(host, node), *(["--skip-phases", *skipped] if skipped else [])]),
    ]
    return f"{_kubelet_flags(host, node, {})}\n" + " \\\n    ".join(lines)


def _init_needs_a_file(cluster: ClusterSpec) -> bool:
    has_overrides = any(given for kind, given in cluster.kubeadm.items() if kind != "JoinConfiguration")
    has_gate = any(node.runtime == "docker" for node in cluster.nodes) and needs_docker_gate(cluster.kubernetes)
    return has_overrides or has_gate or cluster.cgroup_driver != "systemd" or cluster.kubernetes.series < (1, 25)


def join_by_hand(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> str:
    """The token is pasted at a prompt, which keeps it out of the plan and the shell's history."""
    ask = f"echo 'Paste the line that {cluster.first_control_plane.host} printed:'"
    given = cluster.kubeadm.get("JoinConfiguration", {})
    lists = {
        "--ignore-preflight-errors": dig(given, "nodeRegistration", "ignorePreflightErrors"),
        "--skip-phases": given.get("skipPhases"),
    }
    others = given.keys() - {"nodeRegistration", "skipPhases"}
    if others or dig(given, "nodeRegistration", default={}).keys() - {"ignorePreflightErrors"}:
        return _join_from_a_file(ask, node, cluster)
    flags = _registration(host, node)
    flags += [word for flag, items in lists.items() if items for word in (flag, ",".join(map(str, items)))]
    if node.role is Role.CONTROL_PLANE:
        flags += ["--apiserver-advertise-address", str(node.node_ip), "--apiserver-bind-port", str(cluster.api_port)]
    return (
        f"{_kubelet_flags(host, node, own_resolvers(cluster, node))}\n"
        # As one command, or the shell would give it the pasted lines that follow in place of the answer.
        f'{ask}; while read -r first rest && [ "$first" != kubeadm ]; do :; done &&\n'
        f"    kubeadm $rest {shlex.join(flags)}"
    )


def _join_from_a_file(ask: str, node: NodeSpec, cluster: ClusterSpec) -> str:
    fill = {"PASTED-SERVER": "$server", "PASTED-TOKEN": "$token", "PASTED-HASH": "$hash", "PASTED-KEY": "$key"}
    server, token, hashed, key = fill
    discovery = {"bootstrapToken": {"apiServerEndpoint": server, "token": token, "caCertHashes": [hashed]}}
    config = join_config_with(discovery, cluster, node, cluster.kubernetes, key)
    words = "program _ server _ token _ hash" + (" _ _ key" if node.role is Role.CONTROL_PLANE else "")
    return subshell(
        f'{ask}\nuntil [ "$program" = kubeadm ]; do read -r {words}; done\n'
        f"{write(JOIN_CONFIG, config, 0o600, fill)}\n"
        f"kubeadm join --config {JOIN_CONFIG}\nrm {JOIN_CONFIG}"
    )


def _registration(host: HostFacts, node: NodeSpec) -> list[str]:
    """kubeadm finds the runtime by itself, if there is only one."""
    has_other = any(program in host.programs for runtime, program in PROGRAMS.items() if runtime != "containerd")
    socket = ["--cri-socket", SOCKETS[node.runtime]] if has_other or node.runtime != "containerd" else []
    return ["--node-name", node.name, *socket]


def _kubelet_flags(host: HostFacts, node: NodeSpec, more: Document) -> str:
    """kubeadm has no flag for these. Left alone, the kubelet would announce the address of the default route."""
    file = "/etc/sysconfig/kubelet" if host.system.package_manager == "dnf" else "/etc/default/kubelet"
    flags = " ".join(f"--{name}={value}" for name, value in ({"node-ip": node.node_ip} | more).items())
    if not host.kubernetes.has_extra_kubelet_flags:
        return write(file, f"KUBELET_EXTRA_ARGS={shlex.quote(flags)}\n", append=True)
    return f"sed --in-place=.bak -E 's|^(KUBELET_EXTRA_ARGS=.?)--|\\1{flags} --|' {file}"
