"""Each parser written here, fed any text. It may refuse the text, with an InputError, and do nothing else.

`python tests/parsers.py NAME -max_total_time=60` fuzzes one with atheris, which has to be installed first.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parent.parent


def _file(folder, name, text):
    (folder / name).write_bytes(text.encode(errors="surrogateescape"))
    return folder / name


def _inventory(path):
    from provision.lab.loading import load_inventory

    return load_inventory(path, {})


def yaml_inventory(folder, text):
    if "vagrant" not in text.lower() and "machines" not in text:  # Those would read other files, or run Vagrant.
        _inventory(_file(folder, "inventory.yml", text))


def ini_inventory(folder, text):
    _inventory(_file(folder, "hosts", f"[masters]\n{text}"))


def playbook(folder, text):
    from provision.engine.scope import RunVariables
    from provision.lab.session import read_plays

    if "library" not in text:  # That is Python, and would be run.
        read_plays(
            RunVariables(_inventory(_file(folder, "lab.yml", "control_planes: [cp1]"))), _file(folder, "play.yml", text)
        )


def ssh_config(folder, text):
    from provision.model.hosts import Host, Role
    from provision.remote.ssh.route import route_to

    if not any(word in text.lower() for word in ("exec", "include", "canonical", "%l", "%c")):  # Programs, files, DNS.
        route_to(Host(name="cp1", role=Role.WORKER, address="cp1", ssh_config=_file(folder, "config", text)))


def manifest(folder, text):
    from provision.files.manifests import parse_manifest

    parse_manifest("manifest.yml", text)


def report(folder, text):
    from provision.doctor.report import from_json

    from_json("report.json", text)


def host_file(_, text):
    """What a person may have edited on a host. The text stands for all of those files at once."""
    from provision.cni.configs import cni_configs
    from provision.cni.iptables import stale_rules
    from provision.facts.firewall import parse_chains
    from provision.facts.host import parse_host
    from provision.facts.sections import Sections
    from provision.facts.vitals import parse_vitals
    from provision.model import haproxy

    sections = Sections("", "boundary")
    sections.texts = {"admin": "https://cp1:6443", **dict.fromkeys(_HOST_FILES, text)}
    host = parse_host("cp1", None, sections, 0)
    parse_vitals(sections, host)
    cni_configs(host)
    parse_chains({"iptables-nft": text}, [])
    stale_rules(text, ())
    haproxy.port_of_block(text)
    haproxy.servers_behind(text, haproxy.frontend_on(text, 6443))


_HOST_FILES = (
    "resolvers",
    "/etc/crictl.yaml",
    "/etc/cni/net.d/10-a.conflist",
    "/etc/default/kubelet",
    "/var/lib/kubelet/config.yaml",
    "/var/lib/provision/unfinished.json",
    "/var/lib/provision/restoring.json",
    *(f"/etc/kubernetes/manifests/{name}.yaml" for name in ("etcd", "kube-apiserver", "kube-controller-manager")),
)
PARSERS = {
    parser.__name__: parser
    for parser in (yaml_inventory, ini_inventory, playbook, ssh_config, manifest, report, host_file)
}


def samples(name):
    inventories = ROOT / "tests" / "inventories"
    files = {
        "yaml_inventory": [*inventories.glob("*.y*ml"), *(ROOT / "inventories").glob("machines.yml")],
        "ini_inventory": inventories.glob("*.ini"),
        "playbook": (ROOT / "playbooks").glob("*.yml"),
        "ssh_config": (ROOT / "tests" / "data" / "vagrant").glob("ssh-config*"),
    }
    return [*(path.read_text(encoding="utf-8") for path in sorted(files.get(name, ()))), _DENSE[name]]


_DENSE = {
    "yaml_inventory": r"""
cluster: {name: a, kubernetes: 1.34, cni: {manifest: a.yml}, pod_cidr: 10.1.0.0/16, endpoint: 'a:1'}
ssh: &s {user: a, key: ~/k, jump: 'b@c:2,[::1]:3', ssh_options: {a: b}}
control_planes: {cp1: {<<: *s, port: 2}}
proxy: {http: 'http://a:b@c', no_proxy: [a]}
addons: [metallb: {pool: 10.0.0.1-10.0.0.2}]
vars: {a: !!int 1, b: [!!bool yes, !!float 1.5, 0x1, "\U000000e9", !!binary YQ==]}
kubeadm: {ClusterConfiguration: {a: 1}}
""",
    "ini_inventory": """
cp[1:2]:22 ansible_host="{{ a | default('b') }}{{ inventory_hostname }}" ansible_port=22
[all:vars]
ansible_ssh_common_args='-J a@b -o A=b'
ansible_user={{ groups['masters'][0] }}
ansible_group_priority=2
[k8s:children]
masters
""",
    "playbook": """
- version: 1
- hosts: all
  serial: 1
  vars: {a: [1, 2], b: '{{ 2 * 3 }}'}
  tasks:
  - shell: 'echo {{ b | quote }} {% for x in a %}{{ x }}{% endfor %}'
  - {name: c, copy: {dest: /a, content: b}}
- import_playbook: proven.yml
""",
    "ssh_config": """
Host cp* !x
  HostName %h.a
  ProxyJump a@b:2,c
  IdentityFile "~/a b"
  ConnectTimeout 3
Match user a host b
  Port=2
  ProxyCommand nc %h %p
  UserKnownHostsFile a b
""",
    "manifest": """
{apiVersion: v1, kind: List, items: [&a {apiVersion: v1, kind: Namespace, metadata: {name: a}}, *a]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: b, labels: {<<: {a: b}, when: 2026-01-01}}
data: {a: !!int 1, b: [!!bool yes, !!float 1.5, 0x1, 1:30, !!binary YQ==]}
""",
    "report": '{"report": 1, "snapshot": {"snapshot": {"hosts": {"a": {"name": "a"}}}, "vitals": {"a": {}}}}',
    "host_file": """
cgroupDriver: systemd
evictionHard: {memory.available: 1Mi, a: !!int 1, b: 2026-01-01}
spec: {containers: [{command: [--secure-port=1, --cluster-cidr=10.0.0.0/8], env: [{name: HTTPS_PROXY, value: a@b}]}]}
image: a:v1.34.3
network: {"name": "a", "type": "calico", "subnet": "10.1.0.0/16"}
haproxy: |
  frontend a
    bind :6443-6444
    default_backend a
    server b 10.0.0.1:1
iptables: &filter "
*filter
:INPUT DROP
:KUBE-A -
-A INPUT ! -s 10.0.0.0/8 --dport 1:2 -m comment --comment 'a b' -j KUBE-A
COMMIT"
""",
}


def feed(name, folder, text):
    from provision.model.errors import InputError

    with suppress(InputError):
        PARSERS[name](folder, text)


if __name__ == "__main__":
    import atheris

    chosen = sys.argv.pop(1)
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as work:
        with atheris.instrument_imports(include=["provision", "yaml", "paramiko.config"]):
            import provision.lab.lab  # noqa: F401
        for number, sample in enumerate(samples(chosen)):
            _file(Path(corpus), str(number), sample)
        atheris.AddonSetup(
            [*sys.argv, corpus], lambda data: feed(chosen, Path(work), data.decode(errors="surrogateescape"))
        )
        atheris.Fuzz()
