"""reset, save and restore. None of them needs the API server, or a choice of version or ranges."""

from dataclasses import replace

from provision.decide.restore import save_to_restore
from provision.decide.teardown import all_saves, named_save, plan_teardown
from provision.lab.building import non_destructive_runner
from provision.lab.consent import Consent
from provision.lab.session import Session
from provision.lab.volumes import volumes_on_disk, with_volumes
from provision.model.errors import InputError
from provision.model.paths import SAVES
from provision.model.records import Save
from provision.model.spec import Teardown
from provision.remote.fleet import in_parallel
from provision.tasks.cluster.restoring import integrity_script
from provision.tasks.cluster.saves import VOLUME_SECONDS, VOLUMES_FILE


def _nodes(session: Session) -> list[str]:
    return [host.name for host in session.inventory.nodes]


def reset(session: Session, consent: Consent, save: bool) -> None:
    snapshot = session.survey(0)
    teardown = plan_teardown(session.inventory, snapshot, _nodes(session), save)
    consent.require_for(teardown, snapshot, "You asked for a reset.")
    session.run_with_save("reset.yml", teardown)
    session.workspace.kubeconfig.unlink(missing_ok=True)
    unseen = [
        f"{what} on {host.name}, which has no {program}"
        for host in session.observer.snapshot().hosts.values()
        for what, program in (("iptables rules", "iptables"), ("nftables", "nft"), ("ipsets", "ipset"))
        if program not in host.programs
    ]
    session.reporter.record(unchecked=tuple(unseen))


def save(session: Session, name: str, consent: Consent) -> None:
    snapshot = session.survey(0)
    new = named_save(session.inventory, snapshot, name)
    if old := next((other for other in all_saves(snapshot) if other.name == name), None):
        consent.require(
            f"There is already a save {name}, of {old.created:%Y-%m-%d %H:%M} UTC. It would be replaced.", old.nodes
        )
    session.run_with_save("save.yml", with_volumes(session, snapshot, Teardown(save=new)))


def check_intact(session: Session, save: Save) -> None:
    def check(host: str) -> None:
        output = session.fleet[host].run(integrity_script(save, host), check=False, timeout=VOLUME_SECONDS)
        if not output.ok:
            raise InputError(f"{host}: its part of the save {save.name} is damaged.\n{output.complaint}", [host])

    in_parallel(check, save.nodes)


def restore(session: Session, name: str | None, consent: Consent, save: bool) -> tuple[Save, dict[str, list[str]]]:
    """Returns the save, and the volumes that each host had before."""
    snapshot = session.survey(0)
    chosen = save_to_restore(session.inventory, snapshot, name)
    check_intact(session, chosen)
    newer = [other.name for other in all_saves(snapshot) if other.kind == "partial" and other.number > chosen.number]
    if newer and not name:
        session.reporter.note(f"Passing over newer saves of clusters that were never proven: {', '.join(newer)}.", True)
    on_disk = volumes_on_disk(session, chosen)
    is_resumed = snapshot.hosts[_nodes(session)[0]].unfinished_restore == chosen  # That run has saved the volumes.
    replaced = [
        host for host, node in chosen.nodes.items() if set(node.volumes) & set(on_disk[host]) and not is_resumed
    ]
    teardown = plan_teardown(session.inventory, snapshot, _nodes(session), save, chosen, replaced)
    what = f"{chosen.name}, of {chosen.created:%Y-%m-%d %H:%M} UTC (Kubernetes {chosen.kubernetes}, {chosen.cni})"
    teardown, why = replace(teardown, mirrors=session.inventory.mirrors), f"You asked to restore {what}."
    if chosen.has_volumes:  # So that a second restore undoes this one in full.
        teardown = with_volumes(session, snapshot, teardown)
        why += " Its volumes get back the contents that they had then."
    consent.require_for(teardown, snapshot, why)
    if replaced and not teardown.hosts:
        kept = f"are kept in {SAVES}/{teardown.save.name}/{VOLUMES_FILE}" if teardown.save else "are lost"
        consent.require(f"{why} The files that they have now, on {', '.join(replaced)}, {kept}.", replaced)
    session.reporter.note(f"Restoring {what}.")
    session.run_with_save("restore.yml", teardown)
    has_firewall = any(host.system.ufw_is_on or host.service("firewalld").active for host in snapshot.hosts.values())
    if has_firewall or session.inventory.load_balancers:
        runner = non_destructive_runner(session.for_running_cluster(), refuse_conflicts=False)
        runner.run(session.plays("firewall.yml") + session.plays("balancer.yml"))
    return chosen, on_disk
