"""reset, save and restore. None of them needs the API server, or a choice of version or ranges."""

from dataclasses import replace

from provision.decide.teardown import all_saves, named_save, plan_teardown, save_to_restore
from provision.lab.building import sparing_runner
from provision.lab.consent import Consent
from provision.lab.session import Session
from provision.model.errors import InputError
from provision.model.inventory import ClusterSettings
from provision.model.records import Save
from provision.model.spec import Teardown
from provision.remote.fleet import in_parallel
from provision.tasks.saves import integrity_script


def reset(session: Session, consent: Consent, save: bool) -> None:
    snapshot = session.survey(0)
    teardown = plan_teardown(session.inventory, snapshot, session.fleet, save)
    consent.require_for(teardown, snapshot, "You asked for a reset.")
    session.run_with_save(session.runner(teardown=teardown), "reset.yml")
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
    session.run_with_save(session.runner(teardown=Teardown(save=new)), "save.yml")


def restore(session: Session, name: str | None, consent: Consent, save: bool) -> Save:
    snapshot = session.survey(0)
    chosen = save_to_restore(session.inventory, snapshot, name)

    def check_intact(host: str) -> None:
        output = session.fleet[host].run(integrity_script(chosen, host), check=False, timeout=600)
        if not output.ok:
            raise InputError(f"{host}: its part of the save {chosen.name} is damaged.\n{output.complaint}", [host])

    in_parallel(check_intact, chosen.nodes)
    newer = [other.name for other in all_saves(snapshot) if other.kind == "partial" and other.number > chosen.number]
    if newer and not name:
        session.reporter.note(f"Passing over newer saves of clusters that were never proven: {', '.join(newer)}.", True)
    teardown = plan_teardown(session.inventory, snapshot, session.fleet, save, restore=chosen)
    what = f"{chosen.name}, of {chosen.created:%Y-%m-%d %H:%M} UTC (Kubernetes {chosen.kubernetes}, {chosen.cni})"
    consent.require_for(teardown, snapshot, f"You asked to restore {what}.")
    session.reporter.note(f"Restoring {what}. The contents of volumes are not restored.")
    session.run_with_save(session.runner(teardown=teardown), "restore.yml")
    if any(host.system.ufw_is_on or host.service("firewalld").active for host in snapshot.hosts.values()):
        # With no settings of its own, the inventory means the cluster as it now is.
        settings = ClusterSettings(name=session.inventory.cluster.name)
        as_restored = replace(session, inventory=session.inventory.model_copy(update={"cluster": settings}))
        sparing_runner(as_restored, refuse_conflicts=False).run(session.plays("firewall.yml"))
    return chosen
