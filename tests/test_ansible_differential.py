"""Seeded random inventories, resolved by us and by the real ansible-inventory."""

import json
import os
import random
import subprocess
import sys

import pytest
import yaml

from provision.inventory.ansible.sources import Sources

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Ansible does not run on Windows")

PATTERNS = ["h{}", "h{}:2200", "n{}-[1:3]", "n{}-[08:12:2].lab", "r{}[a:c]-[:1]", "10.{}.0.[9:11]:22", "[fd00::{}]:23"]
INI_VALUES = ["7", "007", "2.5", "True", "false", "word", "'a b'", '"2"', "a=b", "x#y", "5 # c", "w # c", "[1,2] #", ""]
YAML_VALUES = [7, 2.5, True, None, "word", "007", "a b", [1, 2], {"k": "v"}]
NAMES = ["u", "v", "w", "x", "ansible_port"]


def some(rng, choices, most):
    return rng.sample(choices, rng.randint(0, min(most, len(choices))))


def variables(rng, values):
    return {name: rng.choice(values) for name in some(rng, NAMES, 3)}


def generate(rng, folder, syntax):
    groups = [f"{rng.choice('abAB')}{number}" for number in range(12)]
    patterns = [rng.choice(PATTERNS).format(number) for number in range(25)]
    values = INI_VALUES if syntax == "ini" else YAML_VALUES
    tree = {
        group: {
            "hosts": {pattern: variables(rng, values) for pattern in some(rng, patterns, 5)},
            "children": dict.fromkeys(some(rng, groups[position:], 2)),  # Only later ones, so that none loops.
            "vars": variables(rng, values) | ({"ansible_group_priority": 5} if rng.random() < 0.2 else {}),
        }
        for position, group in enumerate(["all", *groups])
    }
    tree["ungrouped"] = {"hosts": {"loose": {}, patterns[0]: {}}, "children": {}, "vars": variables(rng, values)}
    tree = dict(rng.sample(list(tree.items()), len(tree)))
    (folder / "hosts").write_text(as_ini(rng, tree) if syntax == "ini" else yaml.safe_dump(tree, sort_keys=False))
    for kind, names in (("group_vars", list(tree)), ("host_vars", [f"h{number}" for number in range(25)])):
        for name in rng.sample(names, 6):
            endings = rng.choice([[""], [".yml", ".yaml"], [".json"], ["/b.yml", "/a", "/c/d.yaml", "/z.txt", ".yml"]])
            for ending in endings:
                file = folder / kind / f"{name}{ending}"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(json.dumps(variables(rng, YAML_VALUES)))


def as_ini(rng, tree):
    sections = []
    for group, body in tree.items():
        hosts = [" ".join([name, *(f"{k}={v}" for k, v in own.items())]) for name, own in body["hosts"].items()]
        sections.append([f"[{group}]  # hosts", "; a remark", *hosts])
        sections.append([f"[{group}:children]", *body["children"]])
        sections.append([f"[{group}:vars]", *(f"  {k}{rng.choice(['=', ' = '])}{v}" for k, v in body["vars"].items())])
    return "".join(f"{line}\n" for section in rng.sample(sections, len(sections)) for line in section)


@pytest.mark.parametrize("syntax", ["ini", "yaml"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("PROVISION_TEST_SEEDS", 3))))
def test_we_agree_with_ansible(tmp_path, syntax, seed):
    generate(random.Random(f"{syntax}{seed}"), tmp_path, syntax)
    done = subprocess.run(
        [sys.executable, "-m", "ansible.cli.inventory", "-i", "hosts", "--list"],
        cwd=tmp_path,
        env={"HOME": str(tmp_path), "LC_ALL": "C.UTF-8", "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true"},
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    theirs = json.loads(done.stdout)
    their_variables = theirs.pop("_meta")["hostvars"]

    def their_members(group):
        body = theirs.get(group, {})
        return set(body.get("hosts", ())).union(*map(their_members, body.get("children", ())))

    ours = Sources.read(tmp_path / "hosts")
    for group in {*theirs, *ours.tree.groups}:
        assert set(ours.tree.members(group)) == their_members(group), group
    for host in ours.tree.hosts:
        assert {name: found.value for name, found in ours.variables(host).items()} == their_variables.get(host, {}), (
            host
        )
