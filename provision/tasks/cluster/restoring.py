"""Bring a node back to what a save holds of it: programs, settings, volumes and the cluster's own files."""

import shlex
from collections.abc import Iterator

from provision.cni.networks import pod_network
from provision.decide.restore import crio_to_restore, programs_to_restore
from provision.engine.task import task
from provision.files.package import script_in
from provision.model.change import BACK_UP, Change
from provision.model.host_facts import HostFacts
from provision.model.paths import SAVES
from provision.model.records import Save
from provision.model.runtimes import PROGRAMS, SERVICES
from provision.model.spec import Release, Teardown
from provision.model.version import Version
from provision.tasks.cluster import saves
from provision.tasks.cluster.cut_waits import cut_waits
from provision.tasks.node.distributions import distribution
from provision.tasks.node.host import SYSCTL_FILE
from provision.tasks.node.packages import RESTART_CRIO, fetch_programs, provide_runtime, replace_crio, replace_programs


def integrity_script(save: Save, host: str) -> str:
    node = save.nodes[host]
    archives = ["files.tar.gz", "etcd.tar.gz" if node.etcd_directory else "", "settings.tar.gz" if node.runtime else ""]
    volumes = f"sha256sum --check --quiet {saves.VOLUMES_FILE}.sha256 >&2" if node.volumes else ""
    return f"cd {SAVES}/{save.name}\ngzip --test {' '.join(archives)}\n{volumes}"


@task
def fetch_saved_programs(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """Nothing is reset and then found to lack a download."""
    if save := teardown.restore:
        runtime, kubelet = save.nodes[host.name].runtime, Version.find(save.nodes[host.name].kubelet or "")
        if runtime and kubelet and PROGRAMS[runtime] not in host.programs:
            yield from provide_runtime(host, Release(kubelet, teardown.mirrors), runtime)
        for version, names in programs_to_restore(host, save).items():
            yield from fetch_programs(host, Release(version, teardown.mirrors), *names)
        if kubelet := crio_to_restore(host, save):
            yield from replace_crio(host, Release(kubelet, teardown.mirrors), fetch_only=True)


@task
def restore_programs(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """A program that was removed, upgraded or downgraded since the save gets its version back."""
    if save := teardown.restore:
        for version, names in programs_to_restore(host, save).items():
            yield from replace_programs(host, Release(version, teardown.mirrors), *names)
        if kubelet := crio_to_restore(host, save):
            yield from replace_crio(host, Release(kubelet, teardown.mirrors))


@task
def restore_settings(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """The kubelet's and the runtime's settings, and the holds. A drop-in that was added since the save goes."""
    if not (teardown.restore and (runtime := (node := teardown.restore.nodes[host.name]).runtime)):
        return
    yield from distribution(host).set_holds(node.holds)
    services = " ".join(SERVICES[runtime])
    restart = (
        script_in("tasks.node", "restart_docker.sh") + "systemctl restart cri-docker" if runtime == "docker" else ""
    )
    script = script_in(
        "tasks.cluster",
        "restore_settings.sh",
        ARCHIVE=f"{SAVES}/{teardown.restore.name}/settings.tar.gz",
        SETTINGS=" ".join(saves.settings_paths(runtime)),
        RUNTIME_SETTINGS=" ".join(saves.runtime_paths(runtime)),
        # A node that has turned to release files since cannot run without these.
        KEEP=" ".join(saves.OF_RELEASE_FILES if host.has_release_files and not node.has_release_files else ()),
    )
    lines = (
        f"[ ! -e {SYSCTL_FILE} ] || sysctl --quiet --ignore --load={SYSCTL_FILE}",
        f'if [ -n "$runtime_is_stale" ]; then\n{restart or f"systemctl restart {services}"}\nfi',
        f"systemctl enable --now {services}\nsystemctl enable kubelet",
    )
    yield Change("\n".join([BACK_UP, script, *lines]), "restore the settings", outdates="state")


@task
def restore_repositories(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """The save before an upgrade is made after its downloads, and so lists the next version's repositories."""
    if teardown.restore and (version := Version.find(teardown.restore.nodes[host.name].kubelet or "")):
        yield from distribution(host).relist_repositories(Release(version, teardown.mirrors))


@task
def restore_volumes(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """No pod runs at this point."""
    if teardown.restore and (folders := teardown.restore.nodes[host.name].volumes):
        archive = f"{SAVES}/{teardown.restore.name}/{saves.VOLUMES_FILE}"
        lines = (
            script_in("tasks.cluster", "remove.sh"),
            *(f"remove {shlex.quote(folder)}" for folder in folders),
            f"tar --extract --keep-directory-symlink --xattrs --xattrs-include='*' --numeric-owner -f {archive} -C /",
        )
        yield Change("\n".join(lines), "restore the volumes", timeout=saves.VOLUME_SECONDS, outdates="nothing")


@task
def unpack_save(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """Put the saved files back on a node that has been reset. Its kubelet starts everything else."""
    if not (save := teardown.restore):
        return
    if crio_to_restore(host, save):  # It may be another than the one that runs.
        yield RESTART_CRIO
    source = f"{SAVES}/{save.name}"
    lines = [f"tar --extract --keep-directory-symlink --file {source}/files.tar.gz --directory /"]
    if directory := save.nodes[host.name].etcd_directory:
        quoted = shlex.quote(directory)
        lines += [f"mkdir -p -m 700 {quoted}", f"tar --extract --file {source}/etcd.tar.gz --directory {quoted}"]
    lines.append(pod_network(save.cni or "none").resume)
    lines += ["systemctl restart kubelet", cut_waits(bool(directory) and not saves.several_members(save))]
    yield Change("\n".join(lines), f"restore {save.name}", outdates="state")
