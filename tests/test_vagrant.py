"""Vagrant projects, as far as they can be tested without Vagrant. tests/data/vagrant is what Vagrant 2.3.4 printed."""

from pathlib import Path

import pytest
from recorded import HOSTS, ROOT, snapshot, with_host, with_link
from running import provision, provision_json

from provision import InputError, Lab
from provision.decide.cluster import decide
from provision.lab.loading import load_inventory
from provision.machines.vagrant.command import Answer, read_login
from provision.machines.vagrant.roles import guess_roles
from provision.model.hosts import Host, Role
from provision.remote.ssh.route import route_to


def recorded(name):
    return (ROOT / "tests/data/vagrant" / f"{name}.txt").read_text(encoding="utf-8")


def route(config):
    return route_to(Host(name="w1", role=Role.WORKER).model_copy(update=read_login(config, "id")))


@pytest.fixture
def no_vagrant(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.mark.parametrize(
    ("names", "guess"),
    [
        ("master node1 node2 nfs", "control plane master; workers node1, node2"),
        ("node01 controlplane", "control plane controlplane; worker node01"),
        ("kmaster kworker1", "control plane kmaster; worker kworker1"),
        ("kubemaster kubenode01", "control plane kubemaster; worker kubenode01"),
        ("m-k8s-1.30.0 w1-k8s-1.30.0", "control plane m-k8s-1.30.0; worker w1-k8s-1.30.0"),
        ("k8s-head k8s-node-1", "control plane k8s-head; worker k8s-node-1"),
        ("c1-cp1 c1-node1 c1-storage web", "control plane c1-cp1; worker c1-node1"),
        ("master1 master2 w1 lb", "control planes master1, master2; worker w1; load balancer lb"),
        ("default", "control plane default"),
        ("k8s-1 k8s-2 k8s-3", "control plane k8s-1; workers k8s-2, k8s-3?"),
        ("nfs node1 node2", "control plane node1; worker node2?"),
        ("jumpbox server node-0", "control plane server; worker node-0?"),
        ("master alpha beta", "control plane master; workers alpha, beta?"),
    ],
)
def test_roles_come_from_names_and_doubt_is_admitted(names, guess):
    found = guess_roles(names.split())
    assert f"{found}{'' if found.is_clear else '?'}" == guess


def test_a_machine_name_that_cannot_name_a_node_is_refused():
    with pytest.raises(InputError, match="'node 1' cannot name a node"):
        guess_roles(["master", "node 1"])


@pytest.mark.parametrize("noise", ["", "A plugin is out of date, really\n", "Loading, without a line break"])
def test_logins_are_read_through_noise(noise):
    configs = Answer(0, "".join(noise + line for line in recorded("ssh-config").splitlines(True))).values("ssh-config")
    logins = {name: read_login(config, name) for name, config in configs.items()}
    assert list(logins) == ["cp1", "w1", "w2"]
    assert len({login["port"] for login in logins.values()}) == 3
    assert (logins["w1"]["user"], logins["w1"]["address"]) == ("vagrant", "127.0.0.1")
    assert logins["w1"]["key"] == Path("/home/ana/my lab/.vagrant/machines/w1/docker/private_key")


def test_a_windows_path_survives_and_every_key_is_offered():
    own, first = "/home/ana/my lab/.vagrant/machines/w1/docker/private_key", r"C:\Users\nina, r\new lab\key"
    two_keys = f'{first}"\\n  IdentityFile C:/keys/rsa\\n  Comment "'.replace(",", "%!(VAGRANT_COMMA)")
    config = Answer(0, recorded("ssh-config").replace(own, two_keys)).values("ssh-config")["w1"]
    (stop,) = route(config.replace("\\n  ", "\\r\\n  "))
    assert (stop.keys, stop.known_as) == ((Path(first), Path("C:/keys/rsa")), "id")


def test_a_project_that_verifies_host_keys_keeps_their_usual_name():
    config = Answer(0, recorded("ssh-config")).values("ssh-config")["w1"].replace("  StrictHostKeyChecking no\\n", "")
    (stop,) = route(config)
    assert stop.known_as == f"[127.0.0.1]:{stop.port}"


def test_states_and_vagrants_own_complaint_are_read():
    assert Answer(0, recorded("status")).values("state") == {"cp1": "running", "w1": "stopped", "w2": "running"}
    assert Answer(1, recorded("ssh-config-stopped")).complaint.startswith("The provider for this Vagrant-managed")


def test_init_writes_the_repositorys_lab_and_overwrites_nothing(tmp_path):
    folder = tmp_path / "my lab"
    assert len(provision_json("init", folder)["files"]) == 3
    assert (folder / "Vagrantfile").read_bytes() == (ROOT / "Vagrantfile").read_bytes()
    assert (folder / "inventory.yml").read_bytes() == (ROOT / "inventories/vagrant.yml").read_bytes()
    (folder / "inventory.yml").write_text("mine")
    assert "inventory.yml already" in provision_json("init", folder, expect=2)["error"]["message"]
    (folder / "Vagrantfile").unlink()
    assert "does not say `machines: vagrant`" in provision_json("init", folder, expect=2)["error"]["message"]
    assert sorted(file.name for file in folder.iterdir()) == [".gitignore", "inventory.yml"]
    assert (folder / "inventory.yml").read_text() == "mine"


def test_init_says_where_it_cannot_write(tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot write" in provision_json("init", tmp_path / "file", expect=2)["error"]["message"]


def test_without_vagrant_the_hosts_are_shown_and_nothing_runs(tmp_path, no_vagrant):
    provision("init", tmp_path)
    assert [host["name"] for host in provision_json("inventory", tmp_path)["workers"]] == ["w1", "w2"]
    assert "`vagrant` is not on your PATH" in provision_json("up", tmp_path, expect=2)["error"]["message"]


@pytest.mark.parametrize(
    ("inventory", "message"),
    [
        ("[masters]\ncp1\n", "`vagrant` is not on your PATH"),  # Ansible's, which a Vagrantfile beside it outranks.
        ("machines: vagrant\nwokers: [w1]\n", "line 2: unknown key wokers"),
        ("machines: vagrant\nvagrant: {boxurl: x}\n", "Did you mean box_url"),
        ("machines: vagrant\ncontrol_planes: {cp1: 192.0.2.1}\n", "chooses addresses"),
    ],
)
def test_a_folder_stands_for_its_project(tmp_path, no_vagrant, inventory, message):
    (tmp_path / "Vagrantfile").touch()
    (tmp_path / "inventory.yml").write_text(inventory)
    with pytest.raises(InputError, match=message):
        Lab.load(tmp_path)


def test_an_inventory_needs_a_vagrantfile(tmp_path):
    (tmp_path / "lab.yml").write_text("machines: vagrant\n")
    with pytest.raises(InputError, match="no Vagrantfile in its folder or above"):
        Lab.load(tmp_path / "lab.yml")


def test_the_providers_own_network_does_not_become_the_clusters(tmp_path):
    """libvirt and Parallels log in over the card with the default route, where each machine has its own address."""
    seen = bare = snapshot("bare")
    for number, name in enumerate(bare.hosts, 1):
        seen = with_link(seen, name, "eth0", f"192.168.121.{number}/24")
        seen = with_host(seen, name, ssh_address=f"192.168.121.{number}")
    (tmp_path / "inventory.yml").write_text(f'machines: vagrant\ncluster: {{cni: bridge, kubernetes: "1.34"}}\n{HOSTS}')
    lab = load_inventory(tmp_path / "inventory.yml", {}, find_machines=False)
    chosen = [str(node.node_ip) for node in decide(lab, seen, []).cluster.nodes]
    assert chosen == [host.ssh_address for host in bare.hosts.values()]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cni: calico", "cni: weave", "not 'weave'"),
        ("56.12", "56.11", "both have node_ip"),
        ("cni: calico", "pod_cidr: 192.168.0.0/16", "overlaps the node_ip of cp1"),
        ("workers:", "manifests: [missing.yml]\nworkers:", "missing.yml"),
        ("workers:", "kubeadm: {ClusterConfiguration: {kubernetesVersion: v1.36.0}}\nworkers:", "cannot be overridden"),
    ],
)
def test_the_check_before_booting_needs_no_vagrant(tmp_path, no_vagrant, old, new, message):
    provision("init", tmp_path)
    assert provision_json("inventory", tmp_path, "--check")["ok"]
    file = tmp_path / "inventory.yml"
    file.write_text(file.read_text().replace(old, new))
    assert message in provision_json("inventory", tmp_path, "--check", expect=2)["error"]["message"]
