"""Run the real command, and real sandboxes, the way a user does."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from provision import InputError, Lab
from provision.addons import ADDONS
from provision.files.downloads import cached_copy, download
from provision.files.text import write_private
from provision.lab.loading import load_inventory
from provision.machines import provider_of
from provision.model.upstream import NEWEST_IN_SANDBOX, PROBE_IMAGE, release_for
from provision.remote.pace import poll

PROVISION = (sys.executable, "-m", "provision")

needs_vagrant = pytest.mark.needs_vagrant


def provision(*arguments, program=PROVISION, env=None, input="", timeout=1500, **options):
    text = isinstance(input, str)
    command = [*program, *map(str, arguments)]
    env = os.environ | (env or {})
    return subprocess.run(command, capture_output=True, text=text, input=input, env=env, timeout=timeout, **options)


def provision_json(*arguments, expect=0, **options):
    done = provision(*arguments, "--json", **options)
    assert done.returncode in ((0, 1) if expect is None else (expect,)), done.stderr + done.stdout
    assert "Traceback" not in done.stderr
    result = json.loads(done.stdout)
    assert result.get("ok", True) == (done.returncode == 0)
    return result


def dying(lab, command, flags, changes, seconds):
    """The exit status of a run that is killed so many seconds after so many changes."""
    arguments = (lab.inventory, command, json.dumps(dict.fromkeys(flags, True)), changes, seconds)
    script = Path(__file__).with_name("dying.py")
    return subprocess.run([sys.executable, script, *map(str, arguments)], timeout=1500).returncode


def hand_built(name, or_else=None):
    """A program or images that no package registry has, from the folder that PROVISION_TEST_BUILDS names."""
    path = Path(os.environ.get("PROVISION_TEST_BUILDS", "/nonexistent")) / name
    if not (path.exists() or or_else):
        pytest.skip(f"needs {name} in the folder that PROVISION_TEST_BUILDS names; see docs/development/testing.md")
    return path if path.exists() else or_else


def eventually(look, seconds=90):
    seen = poll(look, bool, seconds)
    assert seen
    return seen


@dataclass
class Machines:
    inventory: Path

    def json(self, command, *arguments, **options):
        return provision_json(*command.split(), self.inventory, *arguments, **options)

    def attempt(self, host, command):
        (output,) = Lab.load(self.inventory).exec(host, command)
        return output

    def sh(self, hosts, command):
        outputs = Lab.load(self.inventory).exec(hosts, f"set -e\n{command}")
        assert all(output.ok for output in outputs), outputs
        return "\n".join(output.text.strip() for output in outputs)

    def put(self, host, path, content):
        command = f"mkdir -p $(dirname {path}) && cat > {path} && chmod 755 {path}"
        assert Lab.load(self.inventory).stream(host, command, stdin=[content], stdout=print, stderr=print) == 0

    def get(self, what):
        return json.loads(self.sh("cp1", f"kubectl get {what} -o json"))

    def address(self, host):
        return Lab.load(self.inventory).hosts(host)[0].address

    def deploy(self, name, script="sleep 3600", namespace="default"):
        """A Deployment that the scheduler places, as it would a user's."""
        command = f"""sh -c 'trap "exit 0" TERM; {script} & wait $!'"""
        self.sh(
            "cp1",
            f"kubectl -n {namespace} create deployment {name} --image {PROBE_IMAGE} -- {command}\n"
            f"kubectl -n {namespace} rollout status deployment/{name} --timeout=120s",
        )

    def variant(self, name, old, new):
        """The same machines under an edited inventory."""
        text = self.inventory.read_text()
        assert old in text
        path = self.inventory.with_name(name)
        path.write_text(text.replace(old, new))
        return Machines(path)

    def as_own_machines(self, name, **ssh):
        """An inventory that does not know of the sandbox, so that `up` starts nothing, not even the mirror."""
        written = load_inventory(self.inventory, {})
        found = provider_of(written, print).located(written.hosts)
        settings = yaml.safe_load(self.inventory.read_text()) | {
            "machines": None,
            "cache": False,  # Only the nodes know the mirror's name.
            "ssh": {"user": found.hosts[0].user, "key": str(found.hosts[0].key), **ssh},
            "control_planes": {host.name: host.address for host in found.control_planes},
            "workers": {host.name: host.address for host in found.workers},
            "load_balancer": {
                h.name: {"address": h.address, "listen_port": h.listen_port} for h in found.load_balancers
            },
            "mirrors": found.mirrors.model_dump(mode="json"),
            "kubeadm": json.loads(json.dumps(found.kubeadm)),
            "manifests": list(found.manifests),
        }
        settings["cluster"] = {"kubernetes": str(found.default_kubernetes)} | settings["cluster"]
        path = self.inventory.with_name(name)
        path.write_text(yaml.safe_dump(settings))
        return Machines(path)

    @contextmanager
    def without_mirror(self):
        name = load_inventory(self.inventory, {}).cluster.name
        os.kill(int(Path("/var/lib/provision-sandbox", name, "mirror/pid").read_text()), signal.SIGKILL)
        ask = "curl -fsS --max-time 2 http://203.0.113.1/v2/"  # The mirror's address inside the sandbox.
        try:
            eventually(lambda: not self.attempt("cp1", ask).ok)
            yield
            assert not self.attempt("cp1", ask).ok
        finally:
            self.json("sandbox up")
        self.sh("cp1", ask)


@contextmanager
def sandbox(folder, text):
    machines = Machines(folder / "inventory.yml")
    machines.inventory.write_text(f"machines: sandbox\n{text}")
    machines.json("sandbox down")  # A killed run may have left it.
    try:
        machines.json("sandbox up")
        yield machines
    finally:
        machines.json("sandbox down")


def proven(result):
    passed = {check["name"] for check in result["checks"] if check["ok"]}
    wanted = {"pod-to-pod", "service", "dns", "exec", "logs", "scheduler"}
    return result["ok"] and not result["unchecked"] and passed >= wanted


def changes(result):
    return sorted((change["host"], change["task"], change["summary"]) for change in result["changes"])


def has_manifests(addon):
    """A folder of copies may lack those that come in several files."""
    try:
        for release in release_for(ADDONS[addon].releases, NEWEST_IN_SANDBOX).manifests:
            download(release.url, release.sha256, release.file_name)
    except InputError as error:
        if "Cannot download" not in error.message:
            raise
        return False
    return True


def needs_manifests(addon):
    if not has_manifests(addon):
        pytest.skip(f"needs the network, or copies of the manifests of {addon}; see docs/development/testing.md")


def seed_manifests():
    """Where there is no network, take upstream's manifests from a folder of copies, as a user would."""
    copies = Path(os.environ.get("PROVISION_TEST_MANIFESTS", Path(__file__).parents[2] / "shared" / "manifests"))
    more = Path(os.environ.get("PROVISION_TEST_BUILDS", "/nonexistent")) / "manifests"
    for copy in (*copies.glob("*.y*ml"), *more.glob("*.y*ml")):
        write_private(cached_copy("", copy.name), copy.read_bytes())
