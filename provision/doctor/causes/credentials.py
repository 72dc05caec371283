"""Certificates, tokens and kubeconfigs."""

import base64
import re
import secrets
import shlex
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from urllib.parse import urlsplit

import yaml

from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.steps import with_kubeadm_config
from provision.model.change import Change, WriteFile, backup_script
from provision.model.paths import ADMIN_CONF, BOOTSTRAP_CONF, KUBELET_CERTIFICATE, KUBELET_CONF
from provision.tasks.cluster.kubeadm import token_secret
from provision.tasks.cluster.kubectl import install_kubeconfigs

_DAY = 86400
WARNING_DAYS = 30
_KUBEADMS = re.compile(
    r"/etc/kubernetes/((admin|super-admin|controller-manager|scheduler)\.conf|pki/(ca|front-proxy-(ca|client)|"
    r"apiserver(-kubelet-client|-etcd-client)?|etcd/(ca|server|peer|healthcheck-client))\.crt)"
)
# `expire FILE CA` signs the certificate in a PEM file again, to end this second. A key in the file stays.
# It goes by a request, since OpenSSL 3.0 signs no certificate again but a self-signed one.
_EXPIRE = """\
expire() {
    new=$(openssl x509 -x509toreq -in "$1" -key "$(echo "$1" | sed 's/crt$/key/')" -copy_extensions copy |
            openssl x509 -req -copy_extensions copy -CA "$2.crt" -CAkey "$2.key" -days 0 -set_serial $$
        sed -n '/PRIVATE KEY/,/PRIVATE KEY/p' "$1")
    echo "$new" > "$1"
}
cd /etc/kubernetes/pki"""


def _days_left(machine: Machine, path: str) -> float:
    return (machine.vitals.certificates[path].not_after - machine.vitals.now) / _DAY


def _expiry(machine: Machine, path: str) -> str:
    day = time.strftime("%Y-%m-%d", time.gmtime(machine.vitals.certificates[path].not_after))
    return f"{path} {'expired' if _days_left(machine, path) <= 0 else 'expires'} on {day}"


@host_cause(
    "control-plane-certs-expired",
    Layer.HOST,
    "Run kubeadm certs renew all, restart the static pods, and copy admin.conf again.",
    explains=("stale-kubeconfig", "leader-election-lost"),
    permanent=True,
    comes_with_sleep=True,
)
def control_plane_certs_expired(machine: Machine) -> Iterator[Sighting]:
    """kubeadm's certificates last a year, and only an upgrade renews them. An old image never comes back up."""
    own = (path for path in machine.vitals.certificates if _KUBEADMS.fullmatch(path))
    ending = sorted((p for p in own if _days_left(machine, p) < WARNING_DAYS), key=lambda p: _days_left(machine, p))
    if not (ending and machine.is_control_plane):
        return
    days = _days_left(machine, ending[0])
    evidence = [_expiry(machine, path) for path in ending[:3]]
    if len(ending) > 3:
        evidence.append(f"and {len(ending) - 3} more")
    new_ca = "The CA itself is at its end, and renewing does not cover it. Rebuild: provision up --rebuild."
    advice = new_ca if any(path.endswith("ca.crt") for path in ending) else ""
    if days <= 0:
        yield Sighting("the control plane's certificates have expired", evidence, advice=advice)
    else:
        yield Sighting(
            f"the control plane's certificates expire in {days:.0f} days", evidence, "warning", advice=advice
        )


@control_plane_certs_expired.repair()
def renew_certificates(context: RepairContext) -> Iterator[Change]:
    machine, kubeconfigs = context.machine, context.machine.vitals.kubeconfigs
    yield with_kubeadm_config(machine, "kubeadm certs renew all --config $config", "renew the certificates")
    for path, config in kubeconfigs.items():
        if path.endswith("/.kube/config") and config.server == kubeconfigs[ADMIN_CONF].server:
            yield from _copy_admin_conf(machine, path)
    yield steps.restart_static_pods(machine)


@control_plane_certs_expired.fault(on="control-plane")
def plant_control_plane_certs_expired(machine: Machine) -> Iterator[FaultStep]:
    """Let the API server's and etcd's certificates expire."""
    yield (
        f"{backup_script('/etc/kubernetes/pki')}\n{_EXPIRE}\n"
        "for name in apiserver apiserver-kubelet-client; do expire $name.crt ca; done\n"
        "for name in apiserver-etcd-client etcd/server etcd/peer; do expire $name.crt etcd/ca; done"
    )
    yield steps.restart_static_pods(machine)


@host_cause(
    "kubelet-client-cert-expired",
    Layer.KUBELET,
    "Let the kubelet ask for a new certificate, with a short-lived token.",
    explains=("kubelet-cannot-reach-api", "join-token-expired"),
    permanent=True,
    comes_with_sleep=True,
)
def kubelet_client_cert_expired(machine: Machine) -> Iterator[Sighting]:
    """A kubelet renews its own certificate, but only while it runs. `kubeadm certs renew` does not cover it."""
    path = KUBELET_CONF if KUBELET_CONF in machine.vitals.certificates else KUBELET_CERTIFICATE
    if path in machine.vitals.certificates and _days_left(machine, path) <= 0:
        yield Sighting("the kubelet's certificate has expired", [_expiry(machine, path), *machine.said("expired")])


@kubelet_client_cert_expired.fault(on="control-plane")
def plant_kubelet_client_cert_expired(machine: Machine) -> Iterator[FaultStep]:
    """Let a kubelet's certificate expire."""
    yield (
        f"{backup_script(KUBELET_CERTIFICATE)}\n{_EXPIRE}\nsystemctl stop kubelet; expire {KUBELET_CERTIFICATE} ca\n"
        "sleep 1; systemctl start kubelet"
    )


@host_cause(
    "kubelet-client-cert-lost",
    Layer.KUBELET,
    "Let the kubelet ask for a new certificate, with a short-lived token.",
    explains=("kubelet-cannot-reach-api",),
    permanent=True,
)
def kubelet_client_cert_lost(machine: Machine) -> Iterator[Sighting]:
    """kubelet.conf names the file with the kubelet's certificate and key. A hard power-off can empty or lose it, and
    the kubelet then exits at each start."""
    config, is_joining = machine.vitals.kubeconfigs.get(KUBELET_CONF), BOOTSTRAP_CONF in machine.facts.digests
    path = config.certificate_file if config and not is_joining else ""
    is_running = machine.facts.service("kubelet").state == "running"
    said = machine.said(path, by=("kubelet",)) if path else []
    is_lost = path not in machine.vitals.certificates and (path == KUBELET_CERTIFICATE or (said and not is_running))
    if is_lost:
        summary = f"the kubelet's certificate {path} (`client-certificate` in {KUBELET_CONF}) is missing or damaged"
        yield Sighting(summary, said or ["no certificate can be read from it"], "warning" if is_running else "error")


@kubelet_client_cert_lost.fault(on="worker")
def plant_kubelet_client_cert_lost(machine: Machine) -> Iterator[FaultStep]:
    """Empty the file with a kubelet's certificate."""
    yield f"{backup_script(KUBELET_CERTIFICATE)}\n: > {KUBELET_CERTIFICATE}; systemctl restart kubelet"


@cluster_cause(
    "join-token-expired",
    Layer.KUBELET,
    "Give the kubelet a new token. By hand: kubeadm token create --print-join-command.",
    explains=("kubelet-cannot-reach-api",),
)
def join_token_expired(case: Case) -> Iterator[Sighting]:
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
            yield Sighting("it is trying to join with a token that has expired", evidence, host=host)
        elif not (machine.is_member or valid or machine.is_load_balancer) and "kubeadm" in machine.facts.programs:
            advice = "Run `provision up`. By hand: kubeadm token create --print-join-command."
            yield Sighting("it has not joined, and cannot", ["every join token has expired"], advice=advice, host=host)


@kubelet_client_cert_expired.repair()
@kubelet_client_cert_lost.repair()
@join_token_expired.repair()
def bootstrap_kubelet(context: RepairContext) -> Iterator[Change]:
    """As at a join, the kubelet makes a key and asks for a certificate, so no key leaves the node."""
    machine, case, plane = context.machine, context.case, context.case.control_plane
    if not (plane and case.lead and (authority := machine.facts.kubernetes.ca_certificate)):
        return
    token_id, secret = secrets.token_hex(3), secrets.token_hex(8)
    cluster = {"server": plane.server, "certificate-authority-data": base64.b64encode(authority.encode()).decode()}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "bootstrap", "user": {"token": f"{token_id}.{secret}"}}],
        "contexts": [{"name": "bootstrap", "context": {"cluster": "cluster", "user": "bootstrap"}}],
        "current-context": "bootstrap",
    }
    token = steps.on_the_api(
        case,
        f"{steps.WAIT_FOR_THE_API}\nk apply --server-side -f -",
        f"create a token for {machine.name}",
        token_secret(token_id, secret, case.lead.facts),
    )
    start = [
        WriteFile(BOOTSTRAP_CONF, yaml.safe_dump(config), mode=0o600, backup=True),
        Change(
            f"{backup_script(KUBELET_CONF)}\n{backup_script(KUBELET_CERTIFICATE)}\n"
            f"rm -f {KUBELET_CONF} {KUBELET_CERTIFICATE}",
            "take the kubelet's old certificate away",
        ),
        steps.restart(machine, "kubelet"),
    ]
    # The API server of a control plane cannot take the token until that kubelet runs it.
    yield from [*start, token] if machine is case.lead else [token, *start]
    wait = steps.until(f"[ -e {KUBELET_CERTIFICATE} ]", 300, "the kubelet's certificate")
    yield Change(f"{wait}\nrm {BOOTSTRAP_CONF}", "wait for its new certificate")
    name = shlex.quote(f"bootstrap-token-{token_id}")
    yield steps.on_the_api(case, f"k delete -n kube-system secret {name}", f"delete the token of {machine.name}")


@join_token_expired.fault(on="worker")
def plant_join_token_expired(machine: Machine) -> Iterator[FaultStep]:
    """Leave a worker in the middle of a join, with a token that the cluster does not have."""
    token = "0ld0ld.$(od -An -tx8 -N8 /dev/urandom | tr -d ' ')"
    yield (
        f"{backup_script(KUBELET_CONF)}\n{backup_script(KUBELET_CERTIFICATE)}\numask 077\n"
        f'sed -E "/client-key/d; s/client-certificate.*/token: {token}/" {KUBELET_CONF} > {BOOTSTRAP_CONF}\n'
        f"rm {KUBELET_CONF} {KUBELET_CERTIFICATE}; systemctl restart kubelet"
    )


@host_cause("stale-kubeconfig", Layer.API, "Keep a copy of that file, and copy admin.conf over it.")
def stale_kubeconfig(machine: Machine) -> Iterator[Sighting]:
    """The cluster is fine, but ~/.kube/config is from before the last kubeadm init, or has expired."""
    admin, vitals = machine.vitals.kubeconfigs.get(ADMIN_CONF), machine.vitals
    if not (admin and machine.is_control_plane):
        return
    here = {urlsplit(admin.server).hostname, *map(str, machine.addresses)}
    for path, config in vitals.kubeconfigs.items():
        if path.endswith("/.kube/config") and urlsplit(config.server).hostname in here:
            if config.authority not in ("", admin.authority):
                evidence = [f"it trusts the CA {config.authority}, and the cluster's is {admin.authority}"]
                yield Sighting(f"{path} is for an earlier cluster", evidence, subject=path)
            elif path in vitals.certificates and _days_left(machine, path) <= 0:
                yield Sighting(f"{path} holds an expired certificate", [_expiry(machine, path)], subject=path)


@stale_kubeconfig.repair(part_of_up=True)
def copy_admin_conf(context: RepairContext) -> Iterator[Change]:
    yield from _copy_admin_conf(context.machine, context.sighting.subject)


@stale_kubeconfig.fault(on="control-plane")
def plant_stale_kubeconfig(machine: Machine) -> Iterator[FaultStep]:
    """Make ~/.kube/config trust another CA."""
    other = "$(base64 -w 0 /etc/kubernetes/pki/front-proxy-ca.crt)"
    for path in (path for path in machine.vitals.kubeconfigs if path.endswith("/.kube/config")):
        yield f'{backup_script(path)}\nsed -i "s|\\(certificate-authority-data: \\).*|\\1{other}|" {shlex.quote(path)}'


def _copy_admin_conf(machine: Machine, path: str) -> Iterable[Change]:
    others = tuple(
        other for other in ("/root/.kube/config", f"{machine.facts.login.home}/.kube/config") if other != path
    )
    kubernetes = replace(machine.facts.kubernetes, current_kubeconfigs=others)
    return install_kubeconfigs(replace(machine.facts, kubernetes=kubernetes))
