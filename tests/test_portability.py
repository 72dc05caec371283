"""Other systems, other consoles, and files as other programs save them."""

import ast
import json

import jsonschema
import pytest
import yaml
from inventory_schema import inventory_schema
from recorded import ROOT
from running import provision

from provision import InputError, Lab

UNIX_ONLY = {"crypt", "curses", "fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "syslog", "termios"}
UNIX_ONLY |= {"tty", "rattler"}
FORMS = {
    "own": "# 실습\ncontrol_planes:\n  cp1: {address: 192.0.2.10, user: me}\n",
    "ini": "; 실습\n[masters]\ncp1\tansible_host=192.0.2.10\n[all:vars]\nansible_user=me\n",
    "yaml": "# 실습\nmasters:\n  hosts:\n    cp1: {ansible_host: 192.0.2.10, ansible_user: me}\n",
}


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def on_windows(node):
    """All of a module but what it does only where `sys.platform == "win32"` is false."""
    yield node
    asks = isinstance(node, ast.If) and ast.unparse(node.test) == "sys.platform == 'win32'"
    for child in node.body if asks else ast.iter_child_nodes(node):
        yield from on_windows(child)


def test_nothing_that_only_unix_has_is_imported_elsewhere():
    for path in (ROOT / "provision").rglob("*.py"):
        module = ast.parse(path.read_text(encoding="utf-8"))
        reached = module.body if path.name == "conda.py" else on_windows(module)  # Only the sandbox calls into that.
        assert not UNIX_ONLY & {name.partition(".")[0] for name in imported(reached)}, path


@pytest.mark.parametrize("console", ["cp949", "ascii"])
def test_output_survives_the_console(tmp_path, console):
    path = tmp_path / "hosts"
    path.write_text("[masters]\ncp1 ansible_user=zoë ansible_connection=lócal\n", encoding="utf-8")
    options = {"env": {"PYTHONIOENCODING": console}, "input": b""}
    shown, refused = provision("inventory", path, **options), provision("up", path, "--json", **options)
    assert (shown.returncode, refused.returncode) == (0, 2)
    assert "zo?@cp1" in shown.stdout.decode(console)
    assert "not l?cal" in refused.stderr.decode(console)
    assert "not lócal" in json.loads(refused.stdout)["error"]["message"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_files_as_they_are_saved(tmp_path, form, newline, encoding):
    (tmp_path / "hosts").write_bytes(FORMS[form].replace("\n", newline).encode(encoding))
    assert [(host.address, host.user) for host in Lab.load(tmp_path / "hosts").hosts()] == [("192.0.2.10", "me")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FORMS["ini"].encode("cp949"), "line 1: this is not UTF-8"),
        (FORMS["own"].replace("me", "\u201cme\u201d").encode(), "line 3: .* is not a user name"),
        (FORMS["own"].replace("cp1", "cp\0").encode(), "line 3: it has the control character"),
        (FORMS["own"].replace("control", "Control").encode(), "line 2: .* Did you mean control_planes"),
    ],
)
def test_what_cannot_be_read_names_its_line(tmp_path, content, message):
    (tmp_path / "hosts").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Lab.load(tmp_path / "hosts")


def test_the_shipped_schema_is_current():
    shipped = json.loads((ROOT / "provision/inventory/inventory.schema.json").read_text())
    assert shipped == inventory_schema(), "run: make reference"


def test_the_schema_takes_the_examples_and_the_manual():
    manual = (ROOT / "docs/reference/inventory.md").read_text(encoding="utf-8").split("```yaml\n")[1:]
    examples = [path.read_text() for path in (ROOT / "inventories").glob("*.yml")]
    for text in (*examples, *(block.partition("```")[0] for block in manual)):
        jsonschema.validate(yaml.safe_load(text), inventory_schema())


@pytest.mark.parametrize(
    "text", ["wokers: [a]", "cluster: {cni: weave}", "workers: {a: {port: 0}}", "ssh: {jump: {address: a, prot: 1}}"]
)
def test_the_schema_marks_mistakes(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), inventory_schema())


@pytest.mark.parametrize(
    "text",
    [
        "addons: [metrics-server, {metallb: {pool: auto}}]",
        "addons: metallb",
        "addons: [MetalLB]",
        "addons: {MetalLB: true}",
        "cluster: {cni: Calico, name: 2026, pod_cidr: Auto, untaint: Auto}",
        "cluster: {cni: {name: Calico, encapsulation: VXLAN}}",
        "ssh: {host_keys: Strict}",
        "vagrant: {box_version: 202510.26}",
    ],
)
def test_the_schema_takes_what_provision_takes(tmp_path, text):
    (tmp_path / "own.yml").write_text(f"control_planes: [cp1]\n{text}\n")
    Lab.load(tmp_path / "own.yml")
    jsonschema.validate(yaml.safe_load(text), inventory_schema())


@pytest.mark.parametrize("text", ["metalb", "[metallb2]", "[{metallb: {pol: auto}}]", "{storage: true}"])
def test_the_schema_marks_mistaken_addons(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"addons": yaml.safe_load(text)}, inventory_schema())
