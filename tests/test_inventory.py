from ipaddress import IPv4Network

import pytest
from recorded import ROOT, inventory

from provision import InputError, Lab
from provision.lab.loading import load_inventory

ONE = "control_planes:\n  cp1: 192.0.2.10\n"


@pytest.mark.parametrize("path", sorted((ROOT / "inventories").glob("*.yml")), ids=lambda path: path.name)
def test_every_example_loads(path):
    assert Lab.load(path).hosts("control_planes")


def test_hosts_inherit_ssh_settings_and_may_override_them(tmp_path):
    text = f"ssh: {{user: a, key: keys/k}}\n{ONE}workers:\n  w1: {{address: 127.0.0.1, port: 2200, user: b}}\n  w2:\n"
    hosts = inventory(tmp_path, text).hosts
    assert [(h.name, h.address, h.port, h.user) for h in hosts] == [
        ("cp1", "192.0.2.10", None, "a"),
        ("w1", "127.0.0.1", 2200, "b"),
        ("w2", "w2", None, "a"),
    ]
    assert hosts[1].key == tmp_path / "keys" / "k"


@pytest.mark.parametrize(("written", "meant"), [("1.30", "1.30"), ('"1.34"', "1.34"), ("v1.34.3", "1.34.3")])
def test_versions_mean_what_was_written(tmp_path, written, meant):
    assert str(inventory(tmp_path, f"cluster: {{kubernetes: {written}}}\n{ONE}").cluster.kubernetes) == meant


def test_a_password_stays_text_and_stays_hidden(tmp_path):
    loaded = inventory(tmp_path, f"ssh: {{password: 0123}}\n{ONE}")
    assert loaded.hosts[0].password.get_secret_value() == "0123"
    assert "0123" not in repr(loaded.hosts)


def test_a_control_plane_may_be_a_worker_too(tmp_path):
    (host,) = inventory(tmp_path, f"{ONE}workers:\n  cp1:\n").hosts
    assert host.also_worker


def test_flags_override_the_file(tmp_path):
    path = inventory(tmp_path, f"cluster: {{pod_cidr: 10.1.0.0/16, service_cidr: 10.2.0.0/16}}\n{ONE}").path
    cluster = load_inventory(path, {"pod_cidr": "auto", "cni": None}).cluster
    assert (cluster.pod_cidr, cluster.service_cidr.network) == (None, IPv4Network("10.2.0.0/16"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "windows.yml"
    path.write_bytes(ONE.replace("\n", "\r\n").encode(encoding))
    assert load_inventory(path, {}).hosts[0].address == "192.0.2.10"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not an inventory"),
        ("workers: [w1]\n", "needs `control_planes:`"),
        (f"{ONE}wokers: [w1]\n", "line 3: unknown key wokers. Did you mean workers?"),
        (f"{ONE}cluster:\n  podcidr: auto\n", "line 4: unknown key cluster.podcidr. Did you mean pod_cidr?"),
        (f"{ONE}  cp1: 192.0.2.11\n", "line 3: cp1 is given twice; the first is on line 2"),
        (f"{ONE}workers: {{w1: 192.0.2.10}}\n", "same machine"),
        (f"{ONE}workers: {{cp1: 192.0.2.11}}\n", "its address differs"),
        (f"{ONE}workers:\n\tw1:\n", "line 4: this is not valid YAML: a tab"),
        (f"{ONE}workers: {{'w1; id': 192.0.2.11}}\n", "is not a name"),
        (f"{ONE}workers: {{w1: {{port: 70000}}}}\n", "workers.w1.port"),
        (f"{ONE}cluster: {{kubernetes: 1.23}}\n", "the oldest version is 1.24"),
        (f"{ONE}cluster: {{kubernetes: latest}}\n", "is not a version"),
        (f"{ONE}cluster: {{pod_cidr: 10.244.0.0}}\n", "is not an IPv4 range"),
        (f"{ONE}cluster: {{pod_cidr: 127.0.0.0/16}}\n", "reserved"),
        (f"{ONE}cluster: {{service_cidr: 10.0.0.0/8}}\n", "between a /12 and a /28"),
        (f"{ONE}workers: [workers]\n", "the name of a group"),
        (f"{ONE}workers: [a..b]\n", "is not a name"),
        (f"{ONE}workers: {{w1: 192.0.2.300}}\n", "300"),
        (f"{ONE}ssh: {{key: ~.ssh/id}}\n", "is a / missing?"),
        (f"{ONE}ssh: {{<<: }}\n", "<< needs"),
        (f"{ONE}ssh: {{password: *S3cret}}\n", "starts with * or ! needs quotes"),
        (f"{ONE}cluster: {{cni: weave}}\n", "not 'weave'"),
        (f"{ONE}version: 2\n", "line 3: version"),
        (f"{ONE}machines: sandbox\n", "chooses addresses"),
        (f"{ONE}workers: {{w1: root@host}}\n", "line 3: w1: an address has no user in it. Write {address: ..., user:"),
        (f"{ONE}workers:\n  w1: host:2222\n", "line 4: w1: an address has no port in it. Write {address: ..., port:"),
        (f"{ONE}workers: {{w1: {{address: 'me@host:22'}}}}\n", "{address: ..., user: ..., port: ...}"),
        ("machines: vagrant\ncontrol_planes:\n  cp1: 192.168.56.11\n", "write `cp1: {node_ip: 192.168.56.11}`"),
        (f"{ONE}vars: &a {{b: *a}}\n", "nested too deeply"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError) as caught:
        inventory(tmp_path, text)
    assert message in caught.value.message
    assert "inventory.yml" in caught.value.message
