"""Changes that many repairs and faults are made of."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from ipaddress import IPv4Address
from posixpath import dirname

from provision.cni.footprints import is_network_pod, pod_path
from provision.doctor.case import Case, Machine
from provision.doctor.cause import DeletePods, FaultStep, OutOfReachError, Restart
from provision.model.change import API_IS_STARTING, Change, Text, WriteFile, backup_script
from provision.model.examination import Agent
from provision.model.host_facts import Link
from provision.model.paths import KUBECTL, KUBELET_CONFIG, KUBELET_FLAGS, STATIC_PODS
from provision.model.snapshot import CONTROL_PLANE_PODS, Pod
from provision.model.upstream import kubeadm_api

_API_IS_BACK_SOON = f"{API_IS_STARTING}|has been modified|Forbidden|x509|connection reset"


def on_the_api(case: Case, script: str, summary: str, stdin: Text = "") -> Change:
    """`k` is kubectl in the script."""
    if not case.lead:
        raise OutOfReachError("no control plane was reached")
    whole = f'k() {{ {KUBECTL} --request-timeout=20s "$@"; }}\n{script}'
    return Change(whole, summary, stdin, on=case.lead.name, retry_on=_API_IS_BACK_SOON)


def kubectl(case: Case, *arguments: object, summary: str) -> Change:
    return on_the_api(case, f"k {shlex.join(map(str, arguments))}", summary)


def keeping_a_copy(case: Case, namespace: str, what: str, script: str, summary: str, stdin: str = "") -> Change:
    """For a script that changes or deletes an object. `$copy` has it as YAML, which is kept as a file would be."""
    copy = _copy_of(namespace, what, "objects")
    place = ("-n", namespace) if namespace else ()
    whole = (
        f"umask 077; copy={copy}; mkdir -p {dirname(copy)}; trap 'rm -f $copy' EXIT\n"
        f"k get {shlex.join((*place, what))} -o yaml > $copy\n{backup_script(copy)}\n{script}"
    )
    return on_the_api(case, whole, f"{summary} (in {namespace})" if namespace and summary else summary, stdin)


def make_object(case: Case, namespace: str, what: str, manifest: str, summary: str) -> Change:
    """Its manifest is kept among the copies, so that an undo knows what to delete."""
    copy = _copy_of(namespace, what, "made")
    script = (
        f"umask 077; copy={copy}; mkdir -p {dirname(copy)}; trap 'rm -f $copy' EXIT\n"
        f"cat > $copy; k create -f $copy\n{backup_script(copy)}"
    )
    return on_the_api(case, script, summary, manifest)


def _copy_of(namespace: str, what: str, folder: str) -> str:
    return f"/run/provision/{folder}/" + re.sub(r"[^\w.-]", "-", f"{namespace}-{what}.yaml".lstrip("-"))


def change_object(case: Case, namespace: str, what: str, verb: str, *arguments: object, summary: str) -> Change:
    """`namespace` is empty for an object of the whole cluster."""
    words = (*verb.split(), *(("-n", namespace) if namespace else ()), what, *map(str, arguments))
    return keeping_a_copy(case, namespace, what, f"k {shlex.join(words)}", summary)


def patch(case: Case, namespace: str, what: str, document: object, summary: str) -> Change:
    kind = "json" if isinstance(document, list) else "strategic"
    return change_object(case, namespace, what, "patch", "--type", kind, "-p", json.dumps(document), summary=summary)


def edit_config_map(case: Case, namespace: str, name: str, expression: str, summary: str) -> Change:
    """`expression` is sed's, on the ConfigMap as YAML."""
    script = f"sed -E {shlex.quote(expression)} $copy | k replace -f -"
    return keeping_a_copy(case, namespace, f"configmap/{name}", script, summary)


def agent_of(case: Case) -> Agent:
    if not case.details.agent:
        raise OutOfReachError("the pod network's DaemonSet is not one that provision knows")
    return case.details.agent


def patch_agent(case: Case, container: dict[str, object], summary: str) -> Change:
    agent = agent_of(case)
    pod = {"spec": {"containers": [{"name": agent.container, **container}]}}
    return patch(case, agent.namespace, f"daemonset/{agent.name}", {"spec": {"template": pod}}, summary)


def patch_agent_settings(case: Case, data: Mapping[str, str], summary: str) -> Change:
    return patch(case, agent_of(case).namespace, f"configmap/{case.network.agent.config_map}", {"data": data}, summary)


def restart_workload(case: Case, namespace: str, workload: str) -> Change:
    return change_object(case, namespace, workload, "rollout restart", summary=f"restart {workload}")


def delete_pods(case: Case, namespace: str, *which: str, summary: str) -> Change:
    arguments = ("delete", "pod", "-n", namespace, "--ignore-not-found", "--wait=false", *which)
    return DeletePods(**vars(kubectl(case, *arguments, summary=f"{summary} (in {namespace})")))


def restart_agents(case: Case) -> Change:
    """All at once: a rolling restart would wait for pods that cannot get ready before the others have restarted."""
    agent = agent_of(case)
    names = (pod.name for pod in case.pods if pod.workload == f"daemonset/{agent.name}")
    return delete_pods(case, agent.namespace, *names, summary=f"restart {agent.name}")


def recreate(case: Case, pods: Iterable[Pod]) -> Iterator[Change]:
    """Only those that a controller replaces: any other would be lost."""
    replaceable = [pod for pod in pods if pod.workload]
    for namespace in dict.fromkeys(pod.namespace for pod in replaceable):
        names = [pod.name for pod in replaceable if pod.namespace == namespace]
        summary = f"recreate {', '.join(names[:3])}"
        if len(names) > 3:
            summary += f" and {len(names) - 3} more"
        yield delete_pods(case, namespace, *names, summary=summary)


def agent_pods(machine: Machine) -> list[Pod]:
    return machine.pods_where(lambda pod: is_network_pod(pod) and pod.owner == "DaemonSet")


def networked_pods(machine: Machine) -> list[Pod]:
    return machine.pods_where(lambda pod: not pod.host_network)


def stuck_pods(machine: Machine) -> list[Pod]:
    return [pod for pod in networked_pods(machine) if not pod.address]


def delete_link(machine: Machine, name: str) -> Change:
    link = shlex.quote(name)
    return Change(f"[ ! -e /sys/class/net/{link} ] || ip link delete {link}", f"delete {name}", on=machine.name)


def restart(machine: Machine, *units: str) -> Change:
    script = f"systemctl daemon-reload\nsystemctl restart {' '.join(units)}"
    return Restart(script, f"restart {' and '.join(units)}", on=machine.name)


def edit(machine: Machine, paths: Iterable[str], expression: str, summary: str) -> Change:
    """`expression` is sed's. Only a file that it changes is copied and replaced."""
    steps = (
        f"if [ -f {file} ] && ! sed -E {sed} {file} | cmp -s - {file}; then\n{backup_script(path)}\n"
        # The kubelet would take sed's own temporary file for a static pod, unless its name starts with a dot.
        f'file=$(readlink -f {file}); new="${{file%/*}}/.provision-new"\n'
        f'cp -p "$file" "$new"; sed -E {sed} "$file" > "$new"; mv "$new" "$file"\nfi'
        for path in paths
        for file, sed in [(shlex.quote(path), shlex.quote(expression))]
    )
    return Change("\n".join(steps), summary, on=machine.name)


def drop_kubelet_flag(machine: Machine, name: str) -> Change:
    expression = rf"""s/ ?--{name}(=[^ "']*| [^- "'][^ "']*)?( |"|'|$)/\2/g"""
    return edit(machine, [*machine.vitals.files], expression, f"drop the kubelet's --{name}")


def set_kubelet_flag(machine: Machine, name: str, value: object) -> Change:
    summary = f"set the kubelet's --{name} to {value}"
    added = edit(machine, [KUBELET_FLAGS], f's|^(KUBELET_KUBEADM_ARGS="?)|\\1--{name}={value} |', summary)
    return Change(f"{drop_kubelet_flag(machine, name).script}\n{added.script}", summary, on=machine.name)


def set_kubelet_setting(machine: Machine, key: str, value: str) -> Change:
    """In its config file, where the key's old value may go on over indented lines."""
    expression = f"1i {key}: {value}\n/^{key}:/,/^[^ -]/{{/^{key}:|^[ -]/d}}"
    return edit(machine, [KUBELET_CONFIG], expression, f"set the kubelet's {key} to {value}")


def pids(*programs: str) -> str:
    """By command line: a process's name is cut at 15 letters, where other controllers look like Kubernetes' own."""
    return f"$(pgrep -f '^([^ ]*/)?({'|'.join(programs)}) ')"


def restart_static_pods(machine: Machine, *only: str) -> Change:
    """They read their certificates only at the start. A new kubelet does not wait out their back-off."""
    if "etcd" in only:  # An API server without it lets requests hang, and the kubelet then starts no pod for minutes.
        only = (*only, "kube-apiserver")
    script = (
        f"for pid in {pids(*only or CONTROL_PLANE_PODS)}; do\n"
        '    ! grep -qs kubepods "/proc/$pid/cgroup" || kill -KILL "$pid"\n'
        "done\nsystemctl restart kubelet"
    )
    return Restart(script, f"restart {', '.join(only) or 'the control plane'}", on=machine.name)


def until(condition: str, seconds: int, what: str) -> str:
    """A line of shell that waits."""
    complaint = shlex.quote(f"waited {seconds} s for {what}")
    return (
        f'deadline=$(($(date +%s) + {seconds})); until {condition}; do [ "$(date +%s)" -lt $deadline ] || '
        f"{{ echo {complaint} >&2; exit 1; }}; sleep 0.5; done"
    )


WAIT_FOR_THE_API = until("k get --raw /readyz > /dev/null 2>&1 < /dev/null", 300, "the API server")


def written(path: str, text: str) -> str:
    """A script that writes the file."""
    return f"mkdir -p \"$(dirname {path})\"; cat > {path} << 'END'\n{text}\nEND"


def wait_for_node(machine: Machine, field: str, text: str) -> FaultStep:
    query = f"k get node {machine.node_name} -o jsonpath={{{field}}} | grep -q {shlex.quote(text)}"
    return on_the_api(machine.case, until(query, 90, "the fault to show"), "wait")


def new_pod(machine: Machine) -> Iterator[FaultStep]:
    """Many faults show only when a pod starts."""
    yield from recreate(machine.case, machine.pods_where(lambda pod: pod.labels.get("k8s-app") == "kube-dns"))


def nat_address(machine: Machine) -> IPv4Address:
    if shared := sorted(machine.addresses & machine.case.shared_addresses):
        return shared[0]
    raise OutOfReachError("it needs machines that share a NAT address, as Vagrant's do")


def required_pod_path(machine: Machine) -> Link:
    if path := pod_path(machine.facts):
        return path
    raise OutOfReachError(f"no pod has run on {machine.name} yet")


def nat_link(machine: Machine) -> str:
    address = nat_address(machine)
    return next(link.name for link in machine.facts.links.values() if any(a.ip == address for a in link.addresses))


def roll_out(machine: Machine, container: dict[str, object]) -> Iterator[FaultStep]:
    yield patch_agent(machine.case, container, "")
    yield restart_agents(machine.case)


def set_flags(machine: Machine, pod: str, flags: Mapping[str, object]) -> Change:
    """The kubelet starts a static pod afresh when its file changes."""
    added = "".join(f"\\n\\1- --{name}={value}" for name, value in flags.items())
    expression = f"/^ *- --({'|'.join(flags)})=/d\ns|^( *)- {pod}$|&{added}|"
    summary = f"give {pod} {' '.join(f'--{name}={value}' for name, value in flags.items())}"
    return edit(machine, [f"{STATIC_PODS}/{pod}.yaml"], expression, summary)


def write_config(machine: Machine) -> Iterator[Change]:
    """A pod network's agent writes it whenever it starts."""
    if not (network := machine.case.network).own_config:
        yield from recreate(machine.case, agent_pods(machine))
    elif machine.node and machine.node.pod_cidr and machine.lab_link:
        mtu = min(other.lab_link.mtu for other in machine.case.members if other.lab_link)
        yield WriteFile(network.own_config, network.node_config(machine.node.pod_cidr, mtu), backup=True)


def with_kubeadm_config(machine: Machine, script: str, summary: str, address: IPv4Address | None = None) -> Change:
    """Keep a copy of /etc/kubernetes, then run a script that has $config. Without one, kubeadm would ask the API
    server, which is down, and guess at the runtime."""
    plane, kubeadm = machine.facts.kubernetes.control_plane, machine.facts.programs.get("kubeadm")
    if not plane:
        raise OutOfReachError("kube-apiserver.yaml is missing")
    api = kubeadm_api(kubeadm)
    serving = machine.vitals.certificates.get("/etc/kubernetes/pki/apiserver.crt")
    names = [name for name in (serving.names if serving else ()) if name != str(plane.address)]
    documents = (
        {
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": str(address or plane.address), "bindPort": plane.port},
            "nodeRegistration": {"name": machine.node_name, "criSocket": "unix:///run/unused.sock"},
        },
        {
            "kind": "ClusterConfiguration",
            "kubernetesVersion": f"v{kubeadm or plane.version}",
            "networking": {"serviceSubnet": str(plane.service_cidr)},
            "apiServer": {"certSANs": names},
        },
    )
    whole = f"{backup_script('/etc/kubernetes')}\nconfig=$(mktemp); trap 'rm -f $config' EXIT; cat > $config\n{script}"
    stdin = "\n---\n".join(json.dumps({"apiVersion": api, **document}) for document in documents)
    return Change(whole, summary, stdin, on=machine.name)
