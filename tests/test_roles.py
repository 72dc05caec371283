"""Which hosts make up the cluster: weak role words, several clusters, and --limit. Parse only."""

import json
from itertools import permutations
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from test_ansible import load, run

from provision import InputError, Lab
from provision.cli import provision
from provision.engine.apply import Planned
from provision.lab.commands import CommandWriter
from provision.lab.loading import load_inventory
from provision.lab.workspace import Workspace
from provision.machines.vagrant.roles import guess_roles
from provision.model.change import Apply
from provision.model.result import ChangeRecord

pytestmark = pytest.mark.usefixtures("no_network")


def ini(short):
    """`a: x y; b+: a` is the group a with two hosts, and b with the child a. A host's variables follow commas."""
    lines = []
    for section in short.split(";"):
        name, _, members = section.partition(":")
        lines += [f"[{name.strip().replace('+', ':children').replace('=', ':vars')}]"]
        lines += [member.replace(",", " ") for member in members.split()]
    return "\n".join(lines)


def nodes(inventory):
    return " / ".join(" ".join(host.name for host in hosts) for hosts in (inventory.control_planes, inventory.workers))


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        Lab.load(path, **options)
    return caught.value.message


WEAK = ["control", "controller", "Controllers", "ctrl", "control_node", "control-hosts", "control_machine"]
STRONG = ["masters", "control_plane", "controlplane", "cp", "k8s_master", "kube_control_plane"]
LOCAL = "x,ansible_connection=local"


@pytest.mark.parametrize("strong", STRONG)
@pytest.mark.parametrize("weak", WEAK)
def test_a_weak_word_yields_to_a_strong_one_wherever_each_is_written(write, weak, strong):
    for short in (
        f"{weak}: x; {strong}: m; workers: w",
        f"{strong}: m; workers: w; {weak}: x",
        f"{weak}: x; vms: m,role={strong} w,role=k8s_worker",
        f"vms: x,role={weak} m,role={strong} w,role=worker",
        f"vms: x,role={weak}; {strong}: m; workers: w",
    ):
        loaded = load(write(ini(short)))
        assert (nodes(loaded), loaded.left_alone) == ("m / w", ("x",)), short
        assert any("gives x no role" in note.text for note in loaded.notes), short
    assert nodes(load(write(f"{weak}\n{strong}1\nworker1\n"))) == f"{strong}1 / worker1"


@pytest.mark.parametrize(
    ("short", "expected"),
    [
        ("controllers: a b; workers: w", "a b / w"),
        ("controllers: master1 b; workers: w", "master1 b / w"),
        ("controllers: a; workers: w; db_master: d; web: build-master", "a / w"),
        ("k8s_controllers: a; k8s_workers: w; billing_master: b; dns: master", "a / w"),
        ("control: m2; masters: m1 m2; workers: w", "m1 m2 / w"),
        ("control: x; masters: m; workers: w; office: x; lab: m w", "m / w"),
        ("control: x; masters: m; workers: w; dev: x; prod: m w", "m / w"),
        ("control: w; masters: m; workers: w", "m / w"),
        ("control: m1,role=master; vms: m2,role=master w,role=worker", "m1 m2 / w"),
        ("control: x; lab_masters: m; lab_workers: w", "m / w"),
        (f"control: {LOCAL}; vms: k8s-master k8s-worker1", "k8s-master / k8s-worker1"),
        (f"control: {LOCAL}; controllers: a; workers: w", "a / w"),
        (f"control: {LOCAL}; server: a; agent: w", "a / w"),
        ("control: localhost; masters: m; workers: w; k8s+: control masters workers", "m / w"),
        ("k8s_control: localhost; masters: m; workers: w", "m / w"),
        ("masters: m; workers: w; agents: x; slaves: y", "m / w"),
    ],
)
def test_what_is_not_in_doubt_is_read(write, short, expected):
    assert nodes(load(write(ini(short)))) == expected


@pytest.mark.parametrize(
    ("short", "weak", "other"),
    [
        ("k8s_controller: x; k8s_master: m; k8s_workers: w", "k8s_controller", "k8s_master"),
        ("k8s_controller: x; masters: m; workers: w", "k8s_controller", "masters"),
        ("control: x; masters: m; workers: w; k8s+: control masters workers", "control", "masters"),
        ("controllers: m x; master: m; workers: w", "controllers", "master"),
        ("control: x; vms: k8s-master k8s-worker1", "control", "the name"),
        ("control: x; nodes: m,role=master w,role=worker", "control", "role=master"),
        ("control: x; lab_masters: m; workers: w", "control", "lab_masters"),
        ("control: x; controllers: a b c; workers: w", "control", "controllers"),
        ("control: x; server: a; agent: w", "control", "server"),
        ("vms: k8s-controller k8s-master k8s-worker1", "the name", "the name"),
    ],
)
def test_an_ambiguous_inventory_is_refused_with_both_names(write, short, weak, other):
    said = refusal(write(ini(short)))
    assert "not clear which hosts are control planes" in said
    assert f"{weak} (" in said
    assert f"{other} (" in said


@pytest.mark.parametrize("weak", ["controller", "control", "ctrl", "control-node", "ansible-controller"])
@pytest.mark.parametrize("strong", ["k8s-master", "master", "cp1", "controlplane", "kmaster", "k8s-head"])
def test_a_vagrant_machine_with_a_weak_name_is_left_alone(weak, strong):
    for names in permutations([weak, strong, "k8s-worker1"]):
        guess = guess_roles(list(names))
        assert (str(guess), guess.is_clear) == (f"control plane {strong}; worker k8s-worker1", True)


@pytest.mark.parametrize(
    ("names", "guess", "why"),
    [
        ("k8s-controller k8s-master k8s-worker1", "control plane k8s-master; worker k8s-worker1", "k8s-controller"),
        ("kcontrol kmaster kworker1", "control plane kmaster; worker kworker1", "kcontrol"),
        ("controller lab-master node1", "control plane lab-master; worker node1", "controller"),
        ("a1-cp a1-node b1-cp b1-node", "control plane a1-cp; worker a1-node", "a1-cp, a1-node"),
        ("c1-cp1 c1-node1 c2-cp1 c2-node1", "control plane c1-cp1; worker c1-node1", "c2-cp1, c2-node1"),
        (
            "prod-master prod-worker dev-master dev-worker",
            "control plane prod-master; worker prod-worker",
            "dev-master",
        ),
    ],
)
def test_doubtful_vagrant_names_are_not_acted_on_and_the_reason_is_given(names, guess, why):
    found = guess_roles(names.split())
    assert (str(found), found.is_clear) == (guess, False)
    assert why in found.why


ROLES = "masters: m1 m2; workers: w1 w2"
THREE = "masters: m1 m2 m3; workers: w1 w2 w3"
PREFIXED = "alpha_control_plane: m1; alpha_workers: w1; beta_control_plane: m2; beta_workers: w2"
TWO = ini(f"{ROLES}; prod: m1 w1; dev: m2 w2; db: d")


@pytest.mark.parametrize(
    ("short", "named"),
    [
        *(
            (f"{ROLES}; {one}: m1 w1; {other}: m2 w2", f"{one} {other}")
            for one, other in map(
                str.split,
                [
                    *("prod dev", "blue green", "cluster1 cluster2", "k8s_a k8s_b", "old new", "site_a site_b"),
                    *("prod_eu dev_us", "prod_rack1 test_rack2", "gpu_cluster cpu_cluster", "prod1 prod2"),
                    *("red_rack1 blue_rack2", "本番 開発"),
                ],
            )
        ),
        (f"{ROLES}; prod: m1 w1; dev: m2 w2; rack1: m1 m2; rack2: w1 w2", "prod dev"),
        (f"{ROLES}; dev: m2 w2", "dev"),
        ("masters: m1; controllers: m2; workers: w1 w2; prod: m1 w1; dev: m2 w2", "prod dev"),
        ("red_masters: m1; red_workers: w1; blue_controllers: m2; blue_workers: w2", "red_masters blue_controllers"),
        ("masters: m1; workers: w1; dev_masters: m2; dev_workers: w2", "dev_masters"),
        (PREFIXED, "alpha_control_plane beta_control_plane"),
        (f"{PREFIXED}; k8s+: alpha_control_plane alpha_workers beta_control_plane beta_workers", "alpha_workers"),
        (
            f"{PREFIXED}; control_plane+: alpha_control_plane beta_control_plane; workers+: alpha_workers beta_workers",
            "alpha_control_plane beta_control_plane",
        ),
        (f"{ROLES}; masters_red: m1; workers_red: w1; masters_blue: m2; workers_blue: w2", "masters_red masters_blue"),
        ("k8s1_masters: m1; k8s1_workers: w1; k8s2_masters: m2; k8s2_workers: w2", "k8s1_masters k8s2_masters"),
        ("k8s_masters: m1; k8s_workers: w1; k8s2_masters: m2; k8s2_workers: w2", "k8s2_masters"),
        ("prod: m1,role=master w1,role=worker; dev: m2,role=master w2,role=worker", "prod dev"),
        (f"{ROLES}; rack1: m1 w1; rack2: m2 w2; rack1=: cluster_name=a; rack2=: cluster_name=b", "rack1 rack2"),
        ("masters: m1,env=a m2,env=b; workers: w1,env=a w2,env=b", "m1 m2"),
    ],
)
def test_two_clusters_are_refused_and_each_limit_that_is_offered_picks_one(write, short, named):
    path = write(ini(short))
    said = refusal(path)
    assert "2 clusters" in said
    assert all(group in said for group in named.split())
    labs = [load_inventory(path, {}, limit=limit) for limit in offered(said)]
    assert sorted(map(nodes, labs)) == ["m1 / w1", "m2 / w2"]
    assert len({Workspace.of(lab).kubeconfig for lab in labs}) == len({lab.cluster.name for lab in labs}) == 2


def offered(message):
    return [line.split()[1].strip("'") for line in message.splitlines() if line.strip().startswith("--limit")]


@pytest.mark.parametrize(
    ("short", "expected"),
    [
        ("alpha_cp: m1; beta_cp: m2; control_plane+: alpha_cp beta_cp; workers: w", "m1 / , m2 / "),
        ("masters: m1 m2; workers: w1; red: m1 w1; blue: m2", "m1 / w1, m2 / "),
        ("masters: m1 m2; prod: m1; dev: m2", "m1 / , m2 / "),
        (f"{THREE}; ann: m1 w1; bob: m2 w2; cy: m3 w3", "m1 / w1, m2 / w2, m3 / w3"),
        ("masters: m[1:4]; workers: w1 w2; prod: m[1:3] w1; dev: m4 w2", "m1 m2 m3 / w1, m4 / w2"),
        ("masters: prod-1 dev-1; workers: prod-2 dev-2", "dev-1 / dev-2, prod-1 / prod-2"),
        ("vms: red-cp red-node blue-cp blue-node", "blue-cp / blue-node, red-cp / red-node"),
        ("vms: c1-cp c1-node c2-cp c2-node", "c1-cp / c1-node, c2-cp / c2-node"),
    ],
)
def test_clusters_of_other_shapes(write, short, expected):
    path = write(ini(short))
    found = [nodes(load_inventory(path, {}, limit=limit)) for limit in offered(refusal(path))]
    assert ", ".join(sorted(found)) == expected


def test_a_folder_with_a_file_for_each_cluster(write):
    write(ini("masters: m1; workers: w1"), "inventory/red.ini")
    folder = write(ini("masters: m2; workers: w2"), "inventory/blue.ini").parent
    assert "red.ini" in (said := refusal(folder))
    assert [nodes(load_inventory(folder, {}, limit=limit)) for limit in offered(said)] == ["m2 / w2", "m1 / w1"]


@pytest.mark.parametrize(
    "groups",
    [
        "rack1 rack2 rack3",
        "rack_left rack_middle rack_right",
        "zone_a zone_b zone_c",
        "az1 az2 az3",
        "us_east_1a us_east_1b us_east_1c",
        "dc1 dc2 dc3",
        "ubuntu debian rocky",
        "ubuntu2204 ubuntu2404 rhel9",
        "jammy noble bookworm",
        "gpu no_gpu nvidia_a100",
        "amd64 arm64 raspberry_pi",
        "k8s_rack1 k8s_rack2 k8s_rack3",
        "prod_zone_a prod_zone_b prod_zone_c",
        "pve1 pve2 pve3",
        "rackA rackB rackC",
        "r1 r2 r3",
        "a100 t4 without_gpu",
    ],
)
def test_one_cluster_may_be_grouped_by_where_and_what_its_hosts_are(write, groups):
    a, b, c = groups.split()
    for short in (
        f"{THREE}; {a}: m1 w1; {b}: m2 w2; {c}: m3 w3",
        f"{THREE}; {a}: m1 m3 w1 w3; {b}: m2 w2",
        f"{THREE}; {a}_masters: m1; {a}_workers: w1; {b}_masters: m2 m3; {b}_workers: w2 w3",
    ):
        assert nodes(load(write(ini(short)))) == "m1 m2 m3 / w1 w2 w3", short


@pytest.mark.parametrize(
    "more",
    [
        "prod: m1 m2 m3 w1 w2; dev: w3",
        "canary: m1 w1",
        "monitoring: m1 w1; ingress: m2 w2",
        "master1: m1; master2: m2; master3: m3; worker1: w1; worker2: w2; worker3: w3",
        "init_master: m1; join_masters: m2 m3",
        "old_masters: m1; new_masters: m2 m3",
        "leader: m1; followers: m2 m3 w1 w2 w3",
        "ceph_cluster: m1 w1",
        "all=: cluster_name=a",
        "london: m1 w1; paris: m2 w2; rome: m3 w3; all=: loadbalancer_apiserver={'address':'192.0.2.9'}",
    ],
)
def test_other_groups_of_one_cluster(write, more):
    assert nodes(load(write(ini(f"{THREE}; {more}")))) == "m1 m2 m3 / w1 w2 w3"


@pytest.mark.parametrize(("a", "b"), [("rack1", "rack2"), ("eu_west_1a", "eu_west_1b"), ("gpu", "cpu")])
def test_so_may_one_with_two_control_planes(write, a, b):
    assert nodes(load(write(ini(f"{ROLES}; {a}: m1 w1; {b}: m2 w2")))) == "m1 m2 / w1 w2"


@pytest.mark.parametrize(
    "limit",
    ["dev", "m2,w2", "m2:w2", "*2", "!prod", "all:!prod", "!m1,*,!w1", "masters,workers,&dev", r"~[mw]2", "dev,db"],
)
def test_a_limit_is_a_host_pattern_of_ansibles(write, limit):
    loaded = load_inventory(write(TWO), {}, limit=limit)
    assert (nodes(loaded), loaded.cluster.name) == ("m2 / w2", "dev")


@pytest.mark.parametrize(
    ("text", "limit", "message"),
    [
        (TWO, "all", "2 clusters"),
        (TWO, "prod,dev", "2 clusters"),
        (TWO, "m1,w2", "leaves out w1"),
        (TWO, "prod,w2", "leaves out m2"),
        (TWO, "m1", "leaves out w1"),
        (TWO, "db", "no host is a control plane"),
        (TWO, "prd", "no host or group 'prd'. Did you mean prod?"),
        (TWO, "!prd", "no host or group 'prd'"),
        (TWO, "prod,&dev", "leaves no host"),
        (TWO, " ", "is empty"),
        (TWO, "", "is empty"),
        (TWO, "~(", "not a regular expression"),
        (ini(THREE), "masters", "leaves out w1, w2, w3"),
        (ini(THREE), "!m3", "leaves out m3"),
        (ini("control: x; masters: m; workers: w"), "control", "leaves out m, w"),
        (ini("control: x; masters: m; workers: w"), "control,workers", "leaves out m"),
        ("control_planes: [cp1]\nworkers: [w1]\n", "cp1", "leaves out w1"),
    ],
)
def test_a_limit_never_merges_clusters_or_cuts_one(write, text, limit, message):
    assert message in refusal(write(text), limit=limit)


def test_a_limit_settles_what_the_names_do_not(write):
    path = write(ini("k8s_controller: x; k8s_master: m; k8s_workers: w"))
    assert nodes(load_inventory(path, {}, limit="!x")) == "m / w"
    path = write(ini(f"{ROLES}; ubuntu: m1 w1; rocky: m2 w2"))
    labs = [load_inventory(path, {}, limit=limit) for limit in ("ubuntu", "rocky")]
    assert [(nodes(lab), lab.cluster.name) for lab in labs] == [("m1 / w1", "m1"), ("m2 / w2", "m2")]


def test_a_limit_that_leaves_the_cluster_whole_changes_nothing(write):
    for text in (ini("masters: m; workers: w; db: d"), "control_planes: [m]\nworkers: [w]\n"):
        path = write(text)
        limited, whole = load_inventory(path, {}, limit="m,workers"), load(path)
        assert (limited.hosts, Workspace.of(limited)) == (whole.hosts, Workspace.of(whole))


def test_each_cluster_keeps_its_own_settings_etcd_and_the_bastion(write):
    text = "kube_control_plane: m1 m2; kube_node: w1 w2; etcd: m1 m2; prod: m1 w1; dev: m2 w2; bastion: bastion"
    write(ini(f"{text}; prod=: kube_version=1.33; dev=: kube_version=1.34"))
    own = write("machines: hosts\ncluster: {name: course}\n", "own.yml")
    loaded = load_inventory(own, {}, limit="dev")
    assert (loaded.cluster.name, str(loaded.cluster.kubernetes), loaded.obstacles) == ("course-dev", "1.34", ())
    assert [host.jump[0].address for host in loaded.hosts] == ["bastion"] * 2


def test_our_own_file_may_say_which_hosts_are_one_cluster(write):
    write(TWO)
    assert nodes(load(write("machines: hosts\ncontrol_planes: [m1, m2]\nworkers: [w1]\n", "own.yml"))) == "m1 m2 / w1"


def commands(group, before=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*before, name))
        elif {"inventory", "targets"} & {parameter.name for parameter in command.params}:
            yield " ".join((*before, name))


@pytest.mark.parametrize("command", [name for name in commands(provision) if name != "exercise new"])
def test_every_command_stops_at_two_clusters_and_takes_a_limit(write, command):
    """`exercise new` takes only the inventory's folder."""
    after = {"exec": ["all", "true"], "remove": ["w1"], "save": ["a"], "break": ["--random"]}
    after |= {"bundle": ["lab.bundle"], "image load": ["app:1"], "forward": ["web"]}
    after |= {"exercise start": ["roll-back"], "exercise results": ["me.json", "--name", "a"]}
    after |= {name: ["a"] for name in ("checkpoint", "rollback", "saves delete", "saves export")}
    words = [*command.split(), *(["prepare.yml"] if command == "run" else []), write(TWO), *after.get(command, [])]

    def refusal(*more):
        status = 255 if command in ("exec", "ssh") else 2
        if command not in ("ssh", "ssh-config"):  # These have no --json.
            return run(*words, *more, expect=status)["error"]["message"]
        done = CliRunner().invoke(provision, [*map(str, words), *more])
        assert done.exit_code == status
        return done.stderr

    assert "--limit prod" in refusal()
    assert "no host or group 'prd'" in refusal("--limit", "prd")


def test_a_command_to_paste_carries_the_limit(tmp_path):
    planned = Planned(ChangeRecord("m2", "a_task", "apply it"), Apply([{"kind": "Secret"}], "apply it", on="m2"), "")
    (command,) = CommandWriter(Path("hosts"), tmp_path, has_proxy=False, limit="!prod").commands([planned])
    assert "--limit '!prod' m2 -- kubectl" in command.script


def test_doctor_takes_no_limit_without_an_inventory():
    assert "needs one" in CliRunner().invoke(provision, ["doctor", "--from", "a.json", "--limit", "prod"]).output


def test_the_inventory_command_shows_the_chosen_cluster(write):
    shown = run("inventory", write(TWO), "-l", "dev")
    assert [host["name"] for host in shown["control_planes"] + shown["workers"]] == ["m2", "w2"]


@pytest.mark.parametrize(
    ("variables", "endpoint"),
    [
        ("loadbalancer_apiserver: {address: 192.0.2.9, port: 8383}", "192.0.2.9:8383"),
        ("loadbalancer_apiserver: {address: '{{ vip }}'}\nvip: 192.0.2.9", "192.0.2.9:6443"),
        ("loadbalancer_apiserver: {port: 443}\napiserver_loadbalancer_domain_name: api.test", "api.test:443"),
        ("loadbalancer_apiserver: {address: 192.0.2.9}\napiserver_loadbalancer_domain_name: a.test", "192.0.2.9:6443"),
        ("loadbalancer_apiserver_localhost: true", "None"),
    ],
)
def test_kubesprays_load_balancer_is_the_endpoint(write, variables, endpoint):
    loaded = load(write(ini(THREE), group_vars__all=variables))
    assert (str(loaded.cluster.endpoint), loaded.obstacles, loaded.notes) == (endpoint, (), ())


@pytest.mark.parametrize("value", ["192.0.2.9", "{port: 1}", "{address: 'a b'}", "{address: '{{ no }}'}", "'{{ no }}'"])
def test_a_load_balancer_that_cannot_be_read_is_an_obstacle_until_our_own_file_gives_one(write, value):
    (obstacle,) = load(write(ini(THREE), group_vars__all=f"loadbalancer_apiserver: {value}")).obstacles
    assert "all, line 1: cannot use loadbalancer_apiserver" in obstacle
    assert not load(write("machines: hosts\ncluster: {endpoint: api.test}\n", "own.yml")).obstacles


def test_balancers_that_share_kubesprays_address_are_left_alone(write):
    loaded = load(write(ini(f"{THREE}; lb: a b"), group_vars__all="loadbalancer_apiserver: {address: 192.0.2.9}"))
    assert (loaded.load_balancers, loaded.left_alone) == ((), ("a", "b"))


def test_control_planes_behind_different_load_balancers_are_different_clusters(write):
    balancers = {
        f"group_vars__rack{n}": json.dumps({"loadbalancer_apiserver": {"address": f"192.0.2.{n}"}}) for n in (1, 2)
    }
    path = write(ini(f"{ROLES}; rack1: m1 w1; rack2: m2 w2"), **balancers)
    assert "loadbalancer_apiserver" in (said := refusal(path))
    assert offered(said) == ["rack1", "rack2"]
    assert str(load_inventory(path, {}, limit="rack2").cluster.endpoint) == "192.0.2.2:6443"
