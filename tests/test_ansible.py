"""Ansible inventories. Parse only: the addresses here are nobody's, and nothing connects to them."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from provision import InputError, Lab
from provision.cli import provision
from provision.lab.loading import load_inventory

CASES = Path(__file__).parent / "inventories"
ONE = "[masters]\ncp1 ansible_host=192.0.2.10\n"
VAULTED = "!vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  6162\n"

pytestmark = pytest.mark.usefixtures("no_network")


def run(*arguments, expect=0):
    done = CliRunner().invoke(provision, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code == expect, done.output
    return json.loads(done.stdout)


def load(path, **overrides):
    return load_inventory(path, overrides)


@pytest.mark.parametrize("expected", sorted(CASES.glob("*.expected.json")), ids=lambda path: path.name[:-14])
def test_every_case_gives_its_hosts(expected):
    (case,) = set(CASES.glob(f"{expected.name[:3]}*")) - {expected}
    wanted = json.loads(expected.read_text())
    for path in [case, *case.glob("*.ini"), *case.glob("*.yaml")]:  # A folder, and the file in it.
        shown = run("inventory", path)
        assert {key: shown[key] for key in wanted} == wanted


@pytest.mark.parametrize(
    ("text", "control_planes", "workers"),
    [
        ("[K8s-Masters]\na\n[worker_nodes]\nb\n[db_master]\nc\n[jenkins_workers]\nd\n", "a", "b"),
        ("[masters]\na\n[k8s_workers]\nb\n", "a", "b"),
        ("[K8s-Masters]\na\n[k8s_worker_nodes]\nb\n[db_master]\nc\n[jenkins_workers]\nd\n", "a", "b"),
        ("[Masters]\na\n[worker_nodes]\nb\n[db_master]\nc\n[jenkins_workers]\nd\n", "a", "b"),
        ("[lab_masters]\na\n[lab_workers]\nb\n[nfs_nodes]\nc\n[node_exporter]\nd\n", "a", "b"),
        ("[server]\na\n[agent]\nb\n", "a", "b"),
        ("[master]\na\n[workers]\nb\n[nodes]\na\nb\nc\n[servers]\nd\n", "a", "b"),
        ("[secondary_masters]\nb\n[primary_master]\na\n", "a b", ""),
        ("[master]\na\n[new-worker]\nb\n[del-node]\nc\n", "a", ""),
        ("[k8s]\nk8smaster01.example.test\nkube-node-a\nnfs\n", "k8smaster01.example.test", "kube-node-a"),
        ("a role=control-plane\nb role=worker\nworker-9 role=database\n", "a", "b"),
    ],
)
def test_roles(write, text, control_planes, workers):
    loaded = load(write(text))
    assert [host.name for host in loaded.control_planes] == control_planes.split()
    assert [host.name for host in loaded.workers] == workers.split()
    assert not loaded.hosts[0].also_worker


def test_hosts_with_no_role_are_listed_and_cannot_be_chosen(write):
    path = write(f"{ONE}[storage]\nnfs ansible_port=nonsense\n[lb]\nproxy\n")
    assert run("inventory", path)["left_alone"] == ["nfs", "proxy"]
    assert [host.name for host in Lab.load(path).hosts("all")] == ["cp1"]


def test_kubespray_settings_and_flags_over_them():
    path = CASES / "19-kubespray-group-vars-directories"
    cluster = load(path, pod_cidr="10.99.0.0/16").cluster
    assert (cluster.cni.name, cluster.service_cidr.written) == ("calico", "10.209.0.0/20")
    assert cluster.pod_cidr.written == "10.99.0.0/16"
    first = load(CASES / "05-kubespray-hosts.yaml").hosts[0]
    assert (str(first.node_ip), first.also_worker) == ("172.28.5.11", True)


@pytest.mark.parametrize("version", ["1.30", "v1.30", "'1.30'  # pinned", "1.30 # pinned"])
def test_a_version_is_not_a_number(write, version):
    assert str(load(write(f"{ONE}[all:vars]\nkube_version={version}\n")).cluster.kubernetes) == "1.30"


def test_login_settings(write, tmp_path):
    (host,) = load(
        write(
            "[masters]\ncp1:2200 ansible_user=new ansible_become_pass='a #b'\n[all:vars]\nansible_ssh_user=old\n"
            "ansible_ssh_common_args='-J me@gate:2022,inner -o ConnectTimeout=3'\n",
            **{"ansible.cfg": "[defaults]\nremote_user = cfg\nprivate_key_file = keys/k\n"},
        )
    ).hosts
    assert (host.user, host.port, host.key) == ("old", 2200, tmp_path / "keys/k")
    assert host.sudo_password.get_secret_value() == "a #b"
    assert [(hop.user, hop.address, hop.port) for hop in host.jump] == [("me", "gate", 2022), (None, "inner", None)]
    assert host.ssh_options == {"connecttimeout": "3"}


def test_a_misspelt_variable_gets_a_suggestion(write):
    path = write(f"{ONE}[all:vars]\nAnsible_User=a\nansible_prot=1\nansible_become=true\nansible_become_user=root\n")
    assert [note.text.removeprefix(f"{path}, ") for note in Lab.load(path).notes] == [
        "line 4: Ansible_User is not used. Did you mean ansible_user?",
        "line 5: ansible_prot is not used. Did you mean ansible_port?",
    ]


def test_kubesprays_bastion_is_a_jump_host(write):
    path = write("[kube_control_plane]\ncp1\n[bastion]\nbastion ansible_host=192.0.2.2 ansible_user=porter\n")
    assert [(hop.user, hop.address) for hop in load(path).hosts[0].jump] == [("porter", "192.0.2.2")]


@pytest.mark.parametrize(
    ("template", "user"),
    [
        ("{{ lookup('env', 'LAB_LOGIN') }}", "from-env"),
        ("{{ hostvars[groups['db'][0]].owner }}-{{ inventory_hostname }}", "dba-cp1"),
        ("{{ broken.name | default('spare') }}", "spare"),
        ("u{{ next + 1 }}", "u3"),
    ],
)
def test_templates(write, monkeypatch, template, user):
    monkeypatch.setenv("LAB_LOGIN", "from-env")
    variables = f"ansible_user: \"{template}\"\nbroken: '{{{{ nope }}}}'\nn: 1\nnext: '{{{{ n + 1 }}}}'\n"
    assert load(write(f"{ONE}[db]\nd owner=dba\n", host_vars__cp1=variables)).hosts[0].user == user


def test_kubesprays_container_manager_is_the_runtime(write):
    assert load_inventory(write(ONE, group_vars__all="container_manager: crio"), {}).cluster.runtime == "cri-o"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (f"ansible_become_pass: {VAULTED}", "ansible-vault. Use --ask-become-pass"),
        (f"ansible_password: 'x{{{{ secret }}}}'\nsecret: {VAULTED}", "ansible-vault. Use --ask-pass"),
        ("ansible_password: '{{ vault_pass }}'", "cp1, which is encrypted with ansible-vault"),
        ("ansible_user: '{{ ansible_user }}'", "refers to itself"),
        ("ansible_user: \"{{ lookup('pipe', 'id') }}\"", "pipe lookup"),
        ("ansible_user: \"{{ ''.__class__ }}\"", "cannot use ansible_user"),
        ("ansible_password: 'hunter2{{'", "cannot be evaluated"),
        ("ansible_connection: local", "not local"),
        ("ansible_become_method: su", "not su"),
        ("kube_network_plugin: cilium", "not 'cilium'. Use --cni"),
        ("ip: '{{ ansible_eth1.ipv4.address }}'", "'ansible_eth1' is undefined"),
        ("container_manager: rkt", "not 'rkt'. Use --runtime"),
    ],
)
def test_what_cannot_be_honoured_is_refused_but_shown(write, variables, message):
    path = write(ONE, group_vars__all=variables, host_vars__cp1="$ANSIBLE_VAULT;1.1;AES256\n6162\n")
    assert run("inventory", path)["control_planes"][0]["address"] == "192.0.2.10"
    said = run("up", path, expect=2)["error"]["message"]
    assert message in said
    assert "all, line 1" in said
    assert "hunter2" not in said


def test_external_etcd_is_refused():
    said = run("up", CASES / "04-kubespray-ip-vs-ansible-host.ini", expect=2)["error"]["message"]
    assert "external etcd on mole, hare" in said


def test_flags_stand_in_for_what_cannot_be_read(write):
    path = write(ONE, group_vars__all=f"kube_network_plugin: cilium\nansible_become_pass: {VAULTED}")
    assert "ansible-vault" in run("exec", path, "cp1", "true", expect=255)["error"]["message"]
    assert len(Lab.load(path).obstacles) == 2
    assert Lab.load(path, cni="bridge", sudo_password="typed").obstacles == ()


def test_our_own_file_takes_its_machines_from_ansible(write):
    write(f"{ONE}[workers]\nw1 ansible_user=theirs\nw2\n[all:vars]\nkube_version=1.30\n", "Lab/Hosts")
    own = "machines: Lab/Hosts\ncluster: {kubernetes: 1.33}\nssh: {user: ours}\n"
    loaded = load(write(own, "own.yml"))
    assert [(host.name, host.user) for host in loaded.hosts] == [("cp1", "ours"), ("w1", "theirs"), ("w2", "ours")]
    assert str(loaded.cluster.kubernetes) == "1.33"
    loaded = load(write(f"{own}control_planes: {{w1: {{user: mine}}}}\nworkers: [cp1]\n", "own.yml"))
    assert [(host.address, host.user) for host in loaded.hosts] == [("w1", "mine"), ("192.0.2.10", "ours")]
    assert loaded.left_alone == ("w2",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[web]\na\n", "no host is a control plane"),
        (f"{ONE}[mastres:vars]\na=1\n", "line 3: there is no group [mastres]. Did you mean masters?"),
        (f"{ONE}[all:var]\n", "line 3: there is no kind of section :var. Did you mean vars?"),
        (f"{ONE}[my workers]\n", "line 3: write a section like"),
        (f"{ONE}cp2 ansible_password='hunter2\n", "line 3: a quote is not closed"),
        (f"{ONE}cp2 ansible_password=a hunter2\n", "line 3: expected a host's name"),
        (f"{ONE}ansible_password=hunter2\n", "line 3: a host's name comes first"),
        (f"{ONE}cp2 ansible_user=me:hunter2\n", "line 3: cannot use ansible_user"),
        (f"{ONE}cp2 ansible_port=ssh\n", "line 3: cannot use ansible_port"),
        (f"{ONE}cp2 ansible_host=192.0.2.10\n", "line 3: cp2 and cp1 are the same machine"),
        (f"{ONE}[all:vars]\nansible_user=me # mine\n", "Ansible takes a remark after a value as part of it"),
        (f"{ONE}cp[3:2]\n", "line 3: the range [3:2] ends before it starts"),
        (f"{ONE}cp[1:999][1:999]\n", "line 3: the range stands for more"),
        (f"{ONE}[a:children]\nb\n[b:children]\na\n", "line 6: a cannot be a child of b"),
        ("all:\n  host:\n    a:\n", "line 2: unknown key host in the group all. Did you mean hosts?"),
        ("masters:\n  hosts:\n    - a\n", "line 2: expected keys and values here (key: value), not a list"),
        ("masters:\n  hosts:\n    a:\n    a:\n", "line 4: a is given twice"),
        ("plugin: amazon.aws.aws_ec2\n", "line 1: this is a dynamic inventory"),
        ("#!/bin/sh\necho {}\n", "line 1: this is a script"),
        ("machines: nowhere.ini\n", "line 1: machines is sandbox, vagrant or a path"),
    ],
)
def test_bad_input_names_its_cause(write, text, message):
    path = write(text)
    with pytest.raises(InputError) as caught:
        load(path)
    assert caught.value.message.startswith(str(path))
    assert message in caught.value.message
    assert "hunter2" not in caught.value.message


KUBESPRAY = "[kube_control_plane]\nm\n[kube_node]\nw\n"


@pytest.mark.parametrize(
    ("text", "nodes", "why"),
    [
        ("[db_master]\nx\n[db_slave]\ny\n[k8s]\nk8s-master\nk8s-worker1\n", "k8s-master k8s-worker1", "hosts of k8s"),
        ("[masters]\nx\nm\n[workers]\nw\n[Kubernetes]\nm\nw\n", "m w", "only the hosts of Kubernetes"),
        (f"{KUBESPRAY}[agents]\nx\n[slaves]\ny\n[nodes]\nz\n", "m w", "line 5: agents gives x no role"),
        (f"{KUBESPRAY}[proxmox]\nx role=node\n", "m w", "line 6: role=node gives x no role"),
        ("[control]\nx\n[k8s_master]\nm\n[k8s_workers]\nw\n", "m w", "groups named for Kubernetes"),
        ("[k8s_nodes:children]\nmasters\nworkers\n[masters]\nm\n[workers]\nw\n[agents]\nx\n", "m w", "agents"),
        ("[k8s_master]\nm\n[rack]\nw k8s_role=worker\nx node_type=worker\n", "m w", "node_type=worker"),
        ("[spark_master]\nx\n[spark_workers]\ny\n[rack]\nmaster\nnode1\n", "master node1", "its prefix"),
    ],
)
def test_unrelated_hosts_are_left_alone_with_a_note(write, text, nodes, why):
    loaded = load(write(text))
    assert [host.name for host in loaded.hosts] == nodes.split()
    assert [host.name for host in loaded.control_planes] == nodes.split()[:1]
    assert any(why in note.text for note in loaded.notes)


@pytest.mark.parametrize(
    "text",
    [
        "[jenkins_master]\nx\n[jenkins_agents]\ny\n[k8s_cluster]\nk1\nk2\n",
        "[jenkins_master]\nx\n[jenkins_workers]\ny\n",
        "[billing_master]\nx\n[billing_slaves]\ny\n",
        "[control]\nx\n[kube_node]\nw\n[dns]\nmaster\n",
        "db-master\ndb-node1\n",
    ],
)
def test_unrelated_hosts_do_not_stand_in_for_a_control_plane(write, text):
    with pytest.raises(InputError, match=r"(?s)no host is a control plane.*no role, since") as caught:
        load(write(text))
    assert "taken from host names" not in caught.value.message


def test_a_group_like_workers_that_is_left_alone_gets_a_warning(write):
    path = write(f"{ONE}[workers]\nw\n[gpu_workers]\ng1\nw\n[arm_nodes]\na1\n[db_nodes]\nd\n[web_servers]\ns\n")
    assert [note.text.removeprefix(f"{path}, ").partition(",")[0] for note in load(path).notes if note.warning] == [
        "line 5: gpu_workers gives g1 no role",
        "line 8: arm_nodes gives a1 no role",
    ]
    assert not load(write(f"{ONE}[gpu_workers]\ng1\n[workers:children]\ngpu_workers\n")).notes


@pytest.mark.parametrize("text", [KUBESPRAY, "[kube-master]\nm\n[kube-node]\nm\nw\n"])
def test_kubesprays_dynamic_groups_have_their_variables(write, text):
    path = write(
        f"{text}[k8s_workers]\nextra\n[storage]\nnfs\n",
        group_vars__k8s_cluster__main="kube_network_plugin: flannel\nansible_user: u{{ groups.k8s_cluster | length }}",
        group_vars__kube_control_plane="ansible_user: boss",
    )
    loaded = load(path)
    assert {host.name: host.user for host in loaded.hosts} == {"m": "boss", "w": "u2", "extra": None}
    assert loaded.cluster.cni.name == "flannel"


def test_variables_beside_ansible_cfg_win_over_those_beside_the_inventory(write, tmp_path, monkeypatch):
    path = write(
        ONE,
        "inventory/hosts",
        **{"ansible.cfg": "[defaults]\n"},
        group_vars__all="ansible_user: project\nansible_port: 1\n",
        host_vars__cp1="ip: 192.0.2.20\n",
        inventory__group_vars__all="ansible_user: inventory\n",
        inventory__group_vars__masters="ansible_port: 2\n",
    )
    monkeypatch.chdir(tmp_path)
    (host,) = load(path).hosts
    assert (host.user, host.port, str(host.node_ip)) == ("project", 2, "192.0.2.20")


def test_a_folder_with_ansible_cfg_stands_for_the_inventory_that_it_names(write, tmp_path):
    files = {"site.yml": "- hosts: all\n", "lab/hosts": ONE, "more/hosts": "[workers]\nw1\n"}
    config = "[defaults]\ninventory = lab/hosts, more\nremote_user = cfg\nprivate_key_file = keys/k\n"
    write(config, "ansible.cfg", **files, lab__group_vars__all="ansible_port: 2", more__host_vars__w1="ansible_port: 3")
    hosts = load(tmp_path).hosts
    assert [(host.name, host.user, host.port) for host in hosts] == [("cp1", "cfg", 2), ("w1", "cfg", 3)]
    assert hosts[0].key == tmp_path / "keys/k"
    write("[defaults]\ninventory = gone\n", "ansible.cfg")
    with pytest.raises(InputError, match=r"ansible\.cfg: .*gone"):
        load(tmp_path)


def test_omit_and_playbook_dir(write, tmp_path):
    variables = "ansible_port: '{{ port | default(omit) }}'\nansible_private_key_file: '{{ playbook_dir }}/k'\n"
    (host,) = load(write(ONE, "lab/hosts", lab__group_vars__all=variables)).hosts
    assert (host.port, host.key, host.obstacles) == (None, tmp_path / "lab/k", {})
    write("[defaults]\ninventory = lab/hosts\n", "ansible.cfg")
    assert load(tmp_path).hosts[0].key == tmp_path / "k"


def test_a_host_repeated_with_another_address_gets_a_warning(write):
    path = write(f"{ONE}[workers]\nw ansible_host=192.0.2.2\nw ansible_host=192.0.2.3\ncp1 ansible_host=192.0.2.10\n")
    loaded = load(path)
    (note,) = loaded.notes
    assert (note.warning, loaded.workers[0].address) == (True, "192.0.2.3")
    assert note.text.startswith(f"{path}, line 5: w has another ansible_host in {path}, line 4.")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hosts.json", json.dumps({"masters": {"hosts": {"m": {"ansible_password": "a\tb"}}}}, indent="\t")),
        ("hosts.yml", "masters:\t# c\n  hosts:\t\n\t\n    m:\t\n      ansible_password:\ta\tb\t\n"),
    ],
)
def test_tabs_that_do_not_indent_yaml_are_read(write, name, text):
    assert load(write(text, name)).hosts[0].password.get_secret_value() == "a\tb"


@pytest.mark.parametrize(
    "text",
    [
        f"{ONE}cp2\xa0ansible_host=192.0.2.2\n",
        f"{ONE}cp2 ansible_password=hunter2\xa0ansible_user=me\n",
        "masters:\n  hosts:\n\xa0\xa0\xa0\xa0m:\n",
        "control_planes:\n  cp1:\n  cp2:\xa0192.0.2.2\n",
        "control_planes:\n  cp1:\n  cp2: 192.0.2.2\xa0\n",
        "control_planes:\n  cp1: 192.0.2.1\n  \xa0\xa0cp2: 192.0.2.2\n",
        "control_planes:\n  cp1:\nworkers: [a,\xa0b]\n",
    ],
)
def test_a_no_break_space_is_named(write, text):
    with pytest.raises(InputError, match=r"hosts, line 3: .*no-break space \(U\+00A0\)"):
        load(write(text))


@pytest.mark.parametrize(
    "text",
    [
        "[masters]\nm ansible_password='\xa0a' # b\xa0c\n",
        "ssh: {password: '\xa0a'} #\xa0b\nvars: {motd: Salut\xa0!}\ncontrol_planes: [m]\n",
    ],
)
def test_a_no_break_space_may_be_in_text(write, text):
    assert load(write(text)).hosts[0].password.get_secret_value() == "\xa0a"
