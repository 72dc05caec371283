"""Whatever a file holds stays text, or is refused with its cause."""

import json
import re
import shlex
from contextlib import suppress
from itertools import product

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from parsers import PARSERS, feed, samples
from recorded import arguments_of, inventory, snapshot

from provision import InputError, Lab
from provision.decide.cluster import decide
from provision.doctor.report import diagnose_report
from provision.engine.playbook import built_in_playbook
from provision.engine.scope import RunVariables
from provision.engine.templates import render
from provision.files.manifests import parse_manifest
from provision.inventory.ansible.settings import CLUSTER_VARIABLES, HOST_VARIABLES, SSH_ARGUMENTS
from provision.inventory.own_format import InventoryFile
from provision.lab.loading import load_inventory
from provision.lab.session import read_plays
from provision.model.change import Later, NotYetError
from provision.model.spec import Teardown
from provision.model.upstream import NEWEST_IN_SANDBOX
from provision.remote.ssh.config import look_up

ONE = "control_planes: [cp1]\n"
BARE = snapshot("bare")
ATTACKS = ("$(EVIL)", "`EVIL`", ";EVIL", "';EVIL;'", '";EVIL;"', "|EVIL", "\nEVIL: 1", " #EVIL", "{{EVIL}}", "*EVIL")
PIECES = [*"[]{}:,-#&*!|>'\"%@`\\=~ \t\n\0\xa0\u2028²", "9" * 5000]
PIECES += ["{{", "}}", "{%", "%}", "<<: ", "!!int ", "!!bool ", "!!set ", "!!binary ", "&a ", "*a", "[1:3]"]


def text_fields(schema, definitions, place=()):
    """Every place in an inventory that may hold text. None stands for a key of the user's choice."""
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    for choice in schema.get("anyOf", ()):
        yield from text_fields(choice, definitions, place)
    for name, inner in schema.get("properties", {}).items():
        yield from text_fields(inner, definitions, (*place, name))
    if "items" in schema:
        yield from text_fields(schema["items"], definitions, (*place, 0))
    elif inner := schema.get("additionalProperties"):
        yield (*place, None)
        key = {"kubeadm": "ClusterConfiguration", "addons": "metallb", "control_planes": "cp1"}.get(place[-1], "w1")
        yield from text_fields(inner if isinstance(inner, dict) else {}, definitions, (*place, key))
    elif not {"anyOf", "properties"} & set(schema):
        yield place


def holding(place, text, base):
    if not place:
        return text
    if place[0] == 0:
        return [holding(place[1:], text, {"address": "gate"})]
    if place[0] is None:
        return {**base, text: "http://mirror.test" if not base else None}
    inner = base.get(place[0])
    return {**base, place[0]: holding(place[1:], text, inner if isinstance(inner, dict) else {})}


def scripts_of(loaded):
    loaded = loaded.model_copy(update={"default_kubernetes": NEWEST_IN_SANDBOX})  # As recorded.
    cluster = decide(loaded, BARE, []).cluster
    variables = RunVariables(loaded)
    for play in read_plays(variables, built_in_playbook("up.yml")):
        for step in play.steps:
            for name, arguments in ((name, arguments_of(play, step, name, variables)) for name in play.hosts):
                given = {"host": BARE.hosts[name], "node": cluster.node(name), "cluster": cluster}
                given |= {"snapshot": BARE, "teardown": Teardown()}
                for change in step.task(**{need: given[need] for need in step.task.needs}, **arguments):
                    with suppress(NotYetError):
                        yield change.script.resolve(BARE) if isinstance(change.script, Later) else change.script
                    if "/etc/provision/proxy.env" in change.summary:  # A shell reads this file.
                        yield change.stdin


SCHEMA = InventoryFile.model_json_schema()
FIELDS = [
    place
    for place in dict.fromkeys(text_fields(SCHEMA, SCHEMA["$defs"]))
    if place[0] not in ("control_planes", "load_balancer") or place[-1] is None  # Their hosts are like workers.
]


def test_metacharacters_in_any_field_are_refused_or_stay_text(tmp_path):
    base = {"cluster": {"cni": "bridge"}, "control_planes": {"cp1": None}, "workers": {"w1": None, "w2": None}}
    reached = set()
    for place in FIELDS:
        start = "http://a.test/" if place[0] in ("mirrors", "proxy") and place[-1] not in (None, 0) else "a"
        accepted = []
        for attack in ATTACKS:
            with suppress(InputError):
                inventory(tmp_path, yaml.safe_dump(holding(place, start + attack, base)))
                accepted.append(attack)
        if accepted:
            text = start + "".join(accepted)
            with suppress(InputError):  # A file of that name does not exist.
                for script in scripts_of(inventory(tmp_path, yaml.safe_dump(holding(place, text, base)))):
                    if "EVIL" in script:
                        reached.add(place)
                        assert "EVIL" not in script.replace(shlex.quote(text), ""), place
    assert len(FIELDS) > 60
    assert ("proxy", "http") in reached


@pytest.mark.parametrize("form", ["ini", "yaml"])
def test_metacharacters_in_an_ansible_inventory_are_refused_or_stay_text(tmp_path, form):
    names = [name for names in (*HOST_VARIABLES.values(), *CLUSTER_VARIABLES.values(), SSH_ARGUMENTS) for name in names]
    passwords = 0
    for name, text in product(names, (f"a{attack}" for attack in ATTACKS)):
        variables = {"kube_network_plugin": "bridge", name: text}
        line = " ".join(f"{key}={shlex.quote(repr(value))}" for key, value in variables.items())
        groups = {"masters": {"hosts": {"cp1": variables}}, "workers": {"hosts": {"w1": None, "w2": None}}}
        path = tmp_path / f"hosts.{form}"
        path.write_text(f"[masters]\ncp1 {line}\n[workers]\nw[1:2]" if form == "ini" else yaml.safe_dump(groups))
        try:
            loaded = load_inventory(path, {})
        except InputError:
            continue
        if any(name in names for names in CLUSTER_VARIABLES.values()):
            assert any(name in obstacle for obstacle in loaded.obstacles), (name, text)
        if password := loaded.hosts[0].password:
            assert password.get_secret_value() == text
            passwords += 1
        for script in scripts_of(loaded):
            assert "EVIL" not in script.replace(shlex.quote(text), ""), name
    assert passwords == 3 * (len(ATTACKS) - 1)  # To Ansible, {{EVIL}} is a variable.


@settings(max_examples=50)
@given(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("$`'\"\\\n{}#:*&!%")))
def test_a_value_arrives_as_it_was_written(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    loaded = inventory(folder, ONE + yaml.safe_dump({"ssh": {"password": text}, "vars": {"a": text}}))
    assert loaded.hosts[0].password.get_secret_value() == text
    assert render("echo {{ a }}", loaded.vars) == f"echo {text}"


@pytest.mark.parametrize("option", ["hostname", "user"])
def test_an_ssh_option_does_not_reach_the_shell_of_a_proxy_command(tmp_path, option):
    (tmp_path / "config").write_text("ProxyCommand nc %h %r")
    with pytest.raises(InputError, match="a shell would act on"):
        look_up("cp1", {option: "$(id)"}, tmp_path / "config")


@pytest.mark.parametrize("name", PARSERS)
@settings(max_examples=60)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, name, data):
    text = data.draw(st.sampled_from(samples(name)))
    edits = st.tuples(st.floats(0, 1), st.integers(0, 5), st.sampled_from(PIECES))
    for where, length, piece in data.draw(st.lists(edits, min_size=1, max_size=3)):
        text = text[: (start := int(where * len(text)))] + piece + text[start + length :]
    feed(name, tmp_path_factory.getbasetemp(), text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("yaml_inventory", f"{ONE}vars: {{a: {value}}}") for value in ("!!bool x", '!!int ""', r'"\UFFFFFFFF"')),
        ("ini_inventory", f"a ansible_port=0x{'f' * 5000}"),
        ("ssh_config", "IdentityFile \0"),
        ("ssh_config", "ConnectTimeout -1"),
        ("playbook", r'- import_playbook: "a\0"'),
        ("playbook", f"- import_playbook: {'a' * 5000}"),
        *(
            ("manifest", f"{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {value}}}")
            for value in ("!!bool x", '!!int ""', "0x_", "9" * 5000, "!!set {a}")
        ),
        ("manifest", "{kind: List, items: 5}"),
        ("report", "[" * 10**5),
    ],
    ids=lambda text: repr(text[-20:]),
)
def test_odd_files_are_refused_with_their_cause(tmp_path, name, text):
    with pytest.raises(InputError):
        PARSERS[name](tmp_path, text)


@pytest.mark.parametrize(
    "text",
    ["a: !!bool x", "a: 2026-13-45", "[" * 10**4, f"bind :{'9' * 5000}", f"image: a:v1.{'9' * 5000}.1"],
    ids=lambda text: text[:14],
)
def test_an_odd_file_on_a_host_does_not_stop_its_examination(text):
    PARSERS["host_file"](None, text)


def multiplying(first, times):
    return f"{ONE}vars:\n  a0: &a0 {first}\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(times))


HUGE = {
    "larger than 2 MB": ONE + "#" * 2**21,
    "more than 400000 values": multiplying("x", 60),
    "expands to more than 50 MB": multiplying("x" * 10**6, 10),
    "nested too deeply (over 100 levels)": f"{ONE}vars: {{a: {'[' * 10**6}",
    "nested too deeply": f"{ONE}vars:\n  a0: &a0 x\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)),
    "the inventory has more than 10000 hosts": "[masters]\na[1:6000]\nb[1:6000]",
    "has more than 10000 hosts": f"{ONE}workers: [{','.join(f'w{n}' for n in range(10_001))}]",
    "range stands for more than 10000 hosts": "[masters]\na[0:99999999999999999999]b[a:z]",
    "longer than 1000 characters": f"[masters]\n{'a' * 1000}[1:9999]",
    "more than 500000 entries": f"[masters]\na[1:9999] {' '.join(f'v{n}=1' for n in range(999))}",
    "line is longer than 65536 characters": f"[masters]\na b={'x' * 10**6}",
    "more than 2000 groups": "".join(f"[g{n}]\n" for n in range(3000)),
    "in more than 200 groups": "".join(f"[g{n}:children]\ng{n + 1}\n" for n in range(300)),
}


@pytest.mark.parametrize("message", HUGE)
def test_an_inventory_beyond_a_limit_is_refused(tmp_path, message):
    with pytest.raises(InputError, match=re.escape(message)):
        inventory(tmp_path, HUGE[message])


def test_aliases_are_counted_in_a_file_that_only_the_lenient_reader_takes(tmp_path):
    with pytest.raises(InputError, match="more than 400000 values"):
        inventory(tmp_path, "%YAML 1.3\n---\n" + multiplying("x", 20))


@pytest.mark.parametrize(
    ("text", "message"),
    [(multiplying("x", 22), "more than 2000000 values"), ("[" * 200, "nested too deeply")],
    ids=["aliases", "nesting"],
)
def test_a_manifest_beyond_a_limit_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_manifest("app.yml", text)


def test_a_large_company_is_within_the_limits(tmp_path):
    racks = "".join(f"[rack{n}]\nr{n}x[1:20] a=1\n" for n in range(400))
    assert len(inventory(tmp_path, f"[masters]\ncp1\n[workers]\nw[1:500]\n{racks}").hosts) == 501


@pytest.mark.parametrize(
    "template",
    [
        "{{ 'a' * 10**9 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' | center(10**9) }}",
        "{{ 'a'.ljust(10**9) }}",
        "{{ '%999999999s' % 'a' }}",
        "{{ '{:>999999999}'.format('a') }} ",
        "{{ ('a' * 99999) | replace('a', 'b' * 9999) }}",
        "{% set r = 'a' * 99999 %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
        "{% set a = 'a' %}" + "{% set a = a ~ a %}" * 30,
        "{% set a = 'a' %}" + "{% set a = [a, a] %}" * 30 + "{{ a }}",
        "{% set a = 'a' %}" + "{% set a %}{{ a }}{{ a }}{% endset %}" * 30,
    ],
    ids=lambda template: template[:40],
)
def test_a_template_that_explodes_is_refused(tmp_path, template):
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "all", "tasks": [{"shell": template}]}]))
    with pytest.raises(InputError, match="makes or repeats too much"):
        read_plays(RunVariables(inventory(tmp_path, ONE)), tmp_path / "play.yml")


@pytest.mark.parametrize("twice", ["{{ vN }}{{ vN }}", ["{{ vN }}", "{{ vN }}"]])
def test_variables_that_double_each_other_are_refused(tmp_path, twice):
    variables = {f"v{n + 1}": json.loads(json.dumps(twice).replace("N", str(n))) for n in range(29)}
    variables |= {"v0": "a" * 1000, "ansible_user": "{{ v29 }}"}
    (tmp_path / "hosts.yml").write_text(json.dumps({"masters": {"hosts": {"cp1": variables}}}))
    assert "makes or repeats too much" in Lab.load(tmp_path / "hosts.yml").obstacles[0]


@pytest.mark.parametrize(("depth", "imports"), [(12, 2), (102, 1)])
def test_imports_that_multiply_or_go_too_deep_are_refused(tmp_path, depth, imports):
    for number in range(depth):
        (tmp_path / f"{number}.yml").write_text(f"- import_playbook: {number + 1}.yml\n" * imports)
    (tmp_path / f"{depth}.yml").write_text("[]")
    with pytest.raises(InputError, match="at most 1000 plays and imports, 100 deep"):
        read_plays(RunVariables(inventory(tmp_path, ONE)), tmp_path / "0.yml")


def test_an_endless_line_for_ssh_is_refused(tmp_path):
    (tmp_path / "config").write_text(f"User {'a' * 10**5}")
    with pytest.raises(InputError, match="longer than 65536"):
        look_up("cp1", {}, tmp_path / "config")
    (tmp_path / "hosts.yml").write_text(f"masters: {{hosts: {{cp1: {{ansible_ssh_common_args: -l{'a' * 10**5}}}}}}}")
    assert "longer than 65536" in Lab.load(tmp_path / "hosts.yml").obstacles[0]


@pytest.mark.parametrize(
    ("read", "limit"),
    [(diagnose_report, 50), (lambda path: load_inventory(path, {}), 2), (lambda path: look_up("a", {}, path), 2)],
)
def test_a_huge_file_is_not_read(tmp_path, read, limit):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**26)
    with pytest.raises(InputError, match=f"larger than {limit} MB"):
        read(tmp_path / "huge")
