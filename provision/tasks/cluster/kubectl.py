"""kubectl for the people who log in to a control plane."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, backup_script, ensure_file
from provision.model.host_facts import Account, HostFacts
from provision.model.hosts import Role
from provision.model.paths import ADMIN_CONF
from provision.model.scripts import write
from provision.model.spec import NodeSpec

_INSTALL = 'umask 077; mkdir -p "$0"; cat > "$0/config.new"; mv -f "$0/config.new" "$0/config"'
# A program, not an alias, so that it also works in other shells, in scripts and after sudo or watch.
_SHORT_NAME = write("/usr/local/bin/k", '#!/bin/sh\nexec kubectl "$@"\n', 0o755)
_COMPLETION = """\
if command -v kubectl > /dev/null; then
    source <(kubectl completion bash)
    complete -o default -F __start_kubectl k
fi
"""


@task
def install_kubeconfigs(host: HostFacts) -> Iterator[Change]:
    """kubectl reads the cluster's address and an admin's certificate from ~/.kube/config."""
    for account in {account.name: account for account in (Account("root", "/root"), host.login)}.values():
        if f"{account.home}/.kube/config" not in host.kubernetes.current_kubeconfigs:
            folder, user = shlex.quote(f"{account.home}/.kube"), shlex.quote(account.name)
            script = (
                f"{backup_script(f'{account.home}/.kube/config')}\n"
                # An earlier `sudo kubectl` or `sudo mkdir` leaves the folder to root.
                f"if [ -d {folder} ]; then chown --no-dereference {user} {folder}; fi\n"
                # As the user, so that a link in their home cannot lead root's write elsewhere.
                f"runuser -u {user} -- sh -ec {shlex.quote(_INSTALL)} {folder} < {ADMIN_CONF}"
            )
            by_hand = f"install -d -o {user} {folder}\ninstall -b -m 600 -o {user} {ADMIN_CONF} {folder}/config"
            yield Change(script, f"give {account.name} a kubeconfig", by_hand=by_hand, outdates="nothing")


@task
def shorten_kubectl(host: HostFacts, node: NodeSpec) -> Iterator[Change]:
    """Less typing: k is kubectl, and Tab completes both from your next login on."""
    if node.role is Role.CONTROL_PLANE:
        yield Change(_SHORT_NAME, "make k a short name for kubectl", unless="command -v k", by_hand="")
        yield from ensure_file(host, "/etc/bash_completion.d/provision", _COMPLETION, by_hand="")
