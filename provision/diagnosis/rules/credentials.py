"""Certificates, tokens and kubeconfigs."""

import re
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from provision.diagnosis.case import Case, Machine
from provision.diagnosis.rule import Cause, Layer, cluster_rule, host_rule
from provision.model.paths import ADMIN_CONF, BOOTSTRAP_CONF, KUBELET_CERTIFICATE, KUBELET_CONF

_DAY = 86400
_WARNING_DAYS = 30
_KUBEADMS = re.compile(
    r"/etc/kubernetes/((admin|super-admin|controller-manager|scheduler)\.conf|pki/(ca|front-proxy-(ca|client)|"
    r"apiserver(-kubelet-client|-etcd-client)?|etcd/(ca|server|peer|healthcheck-client))\.crt)"
)


def _days_left(machine: Machine, path: str) -> float:
    return (machine.vitals.certificates[path].not_after - machine.vitals.now) / _DAY


def _expiry(machine: Machine, path: str) -> str:
    day = time.strftime("%Y-%m-%d", time.gmtime(machine.vitals.certificates[path].not_after))
    return f"{path} {'expired' if _days_left(machine, path) <= 0 else 'expires'} on {day}"


@host_rule(
    "control-plane-certs-expired",
    Layer.HOST,
    "Run kubeadm certs renew all, restart the static pods, and copy admin.conf again.",
    explains=("stale-kubeconfig", "leader-election-lost"),
    lasting=True,
)
def control_plane_certs_expired(machine: Machine) -> Iterator[Cause]:
    """kubeadm's certificates last a year, and only an upgrade renews them. An old image never comes back up."""
    own = (path for path in machine.vitals.certificates if _KUBEADMS.fullmatch(path))
    ending = sorted((p for p in own if _days_left(machine, p) < _WARNING_DAYS), key=lambda p: _days_left(machine, p))
    if not (ending and machine.is_control_plane):
        return
    days = _days_left(machine, ending[0])
    evidence = [_expiry(machine, path) for path in ending[:3]] + [f"and {len(ending) - 3} more"] * (len(ending) > 3)
    new_ca = "The CA itself is at its end, and renewing does not cover it. Rebuild: provision up --rebuild."
    advice = new_ca if any(path.endswith("ca.crt") for path in ending) else ""
    if days <= 0:
        yield Cause("the control plane's certificates have expired", evidence, advice=advice)
    else:
        yield Cause(f"the control plane's certificates expire in {days:.0f} days", evidence, "warning", advice=advice)


@host_rule(
    "kubelet-client-cert-expired",
    Layer.KUBELET,
    "Let the kubelet ask for a new certificate, with a short-lived token.",
    explains=("kubelet-cannot-reach-api", "join-token-expired"),
    lasting=True,
)
def kubelet_client_cert_expired(machine: Machine) -> Iterator[Cause]:
    """A kubelet renews its own certificate, but only while it runs. `kubeadm certs renew` does not cover it."""
    path = KUBELET_CONF if KUBELET_CONF in machine.vitals.certificates else KUBELET_CERTIFICATE
    if path in machine.vitals.certificates and _days_left(machine, path) <= 0:
        yield Cause("the kubelet's certificate has expired", [_expiry(machine, path), *machine.said("expired")])


@cluster_rule(
    "join-token-expired",
    Layer.KUBELET,
    "Give the kubelet a new token. By hand: kubeadm token create --print-join-command.",
    explains=("kubelet-cannot-reach-api",),
)
def join_token_expired(case: Case) -> Iterator[Cause]:
    """A join token lasts a day by default. A node that comes later is refused, and keeps trying."""
    valid = case.details.token_ids
    for machine in case.machines.values() if valid is not None else ():
        bootstrap, host = machine.vitals.kubeconfigs.get(BOOTSTRAP_CONF), machine.name
        has_certificate = KUBELET_CERTIFICATE in machine.vitals.certificates
        if bootstrap and not has_certificate and bootstrap.token_id not in ("", *(valid or ())):
            evidence = [
                f"the cluster has no live token with the id {bootstrap.token_id}",
                *machine.said("Unauthorized"),
            ]
            yield Cause("it is trying to join with a token that has expired", evidence, host=host)
        elif not (machine.is_member or valid or machine.is_load_balancer) and "kubeadm" in machine.facts.programs:
            advice = "Run `provision up`. By hand: kubeadm token create --print-join-command."
            yield Cause("it has not joined, and cannot", ["every join token has expired"], advice=advice, host=host)


@host_rule("stale-kubeconfig", Layer.API, "Keep a copy of that file, and copy admin.conf over it.")
def stale_kubeconfig(machine: Machine) -> Iterator[Cause]:
    """The cluster is fine, but ~/.kube/config is from before the last kubeadm init, or has expired."""
    admin, vitals = machine.vitals.kubeconfigs.get(ADMIN_CONF), machine.vitals
    if not (admin and machine.is_control_plane):
        return
    here = {urlsplit(admin.server).hostname, *map(str, machine.addresses)}
    for path, config in vitals.kubeconfigs.items():
        if path.endswith("/.kube/config") and urlsplit(config.server).hostname in here:
            if config.authority not in ("", admin.authority):
                evidence = [f"it trusts the CA {config.authority}, and the cluster's is {admin.authority}"]
                yield Cause(f"{path} is for an earlier cluster", evidence, subject=path)
            elif path in vitals.certificates and _days_left(machine, path) <= 0:
                yield Cause(f"{path} holds an expired certificate", [_expiry(machine, path)], subject=path)


@host_rule("calico-cni-token-expired", Layer.CNI, "Restart calico-node on that node, which writes a new token.")
def calico_cni_token_expired(machine: Machine) -> Iterator[Cause]:
    """calico-node renews its plugin's token on a timer, which a suspended VM misses. Pods then neither start nor
    stop, while calico-node looks healthy."""
    if machine.case.cni == "calico" and machine.vitals.calico_is_unauthorized:
        evidence = ["the API server refuses /etc/cni/net.d/calico-kubeconfig", *machine.said("is unauthorized")]
        yield Cause("pods cannot start, because the token of Calico's plugin is no longer valid", evidence)
