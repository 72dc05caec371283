"""kubectl for the people who log in to a control plane."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, backup_script
from provision.model.host_facts import Account, HostFacts
from provision.model.paths import ADMIN_CONF

_INSTALL = 'umask 077; mkdir -p "$0"; cat > "$0/config.new"; mv -f "$0/config.new" "$0/config"'


@task
def install_kubeconfigs(host: HostFacts) -> Iterator[Change]:
    """kubectl reads ~/.kube/config."""
    for account in {account.name: account for account in (Account("root", "/root"), host.login)}.values():
        folder, user = f"{account.home}/.kube", shlex.quote(account.name)
        if f"{folder}/config" not in host.kubernetes.current_kubeconfigs:
            script = (
                f"{backup_script(f'{folder}/config')}\n"
                # An earlier `sudo kubectl` or `sudo mkdir` leaves the folder to root.
                f"if [ -d {shlex.quote(folder)} ]; then chown --no-dereference {user} {shlex.quote(folder)}; fi\n"
                # As the user, so that a link in their home cannot lead root's write elsewhere.
                f"runuser -u {user} -- sh -ec {shlex.quote(_INSTALL)} {shlex.quote(folder)} < {ADMIN_CONF}"
            )
            yield Change(script, f"give {account.name} a kubeconfig")
