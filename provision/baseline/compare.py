"""Have the nodes' own kubeadm generate the cluster again, and compare. Nothing on a node changes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from ipaddress import ip_network

import yaml

from provision.baseline import certificates, installed, kubeconfigs, objects, services, static_pods, texts
from provision.baseline.config import KubeadmConfig, held_by, own_endpoint, owners_patches, shared_server
from provision.baseline.denials import observe_denials
from provision.facts.examiner import is_control_plane
from provision.facts.kubeadm_config import StoredConfig, generated_static_pods, observe_stored_config
from provision.facts.sections import read_sections
from provision.inventory.settings import Inventory
from provision.model.comparison import Comparison, Denial, Difference, Installed
from provision.model.documents import Document, dig, merged
from provision.model.errors import ClusterError, ProvisionError
from provision.model.examination import Examination
from provision.model.host_facts import HostFacts
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.kubectl import Kubectl

_Seen = Difference | Denial | Installed
_KUBELET_DEFAULTS = "kubeadm config print init-defaults --component-configs KubeletConfiguration"


def compare(fleet: Fleet, examination: Examination, inventory: Inventory) -> Comparison:
    if not examination.lead:
        return Comparison(unread=("how the nodes differ from kubeadm's, since no control plane was reached",))
    baseline, unread = _Baseline(fleet, examination, examination.snapshot.hosts[examination.lead]), []
    members = (
        host for host in examination.snapshot.hosts.values() if host.kubernetes.joined or host.kubernetes.has_files
    )
    looks: dict[str, Callable[[], Iterable[_Seen]]] = {
        f"{host.name}: how its files differ from kubeadm's": partial(baseline.of_host, host) for host in members
    }
    if examination.snapshot.cluster:
        looks |= {
            f"how {name} differs from kubeadm's": partial(baseline.of_addon, name) for name in ("kube-proxy", "coredns")
        }
        looks["how the pod network and the add-ons differ from their manifests"] = partial(
            installed.differences, inventory, examination.snapshot, baseline.kubectl
        )
        looks["what system pods are forbidden"] = partial(observe_denials, baseline.kubectl, examination)

    def attempt(what: str) -> list[_Seen]:
        seen: list[_Seen] = []
        try:
            seen.extend(looks[what]())
        except (ProvisionError, ValueError, LookupError, TypeError, yaml.YAMLError) as error:  # The rest still counts.
            unread.append(f"{what} ({str(error).strip().splitlines()[-1]})")
        return seen

    seen = [item for items in in_parallel(attempt, list(looks)) for item in items]
    return Comparison(
        differences=tuple(item for item in seen if isinstance(item, Difference)),
        denials=tuple(item for item in seen if isinstance(item, Denial)),
        unread=tuple(unread),
        installed=tuple(item for item in seen if isinstance(item, Installed)),
    )


@dataclass(frozen=True)
class _Baseline:
    fleet: Fleet
    examination: Examination
    lead: HostFacts

    @property
    def kubectl(self) -> Kubectl:
        return Kubectl(self.fleet[self.lead.name])

    @cached_property
    def _stored(self) -> StoredConfig | None:
        with suppress(ClusterError):  # What the nodes hold will do, and will show which ConfigMap is at fault.
            return observe_stored_config(self.kubectl) if self.examination.snapshot.cluster else None
        return None

    @cached_property
    def _documents(self) -> dict[str, Document]:
        return held_by(self.examination, self.lead) | {
            str(k): v for k, v in (self._stored.documents if self._stored else {}).items()
        }

    @property
    def _config(self) -> KubeadmConfig:
        return KubeadmConfig(self.examination, self._documents["ClusterConfiguration"])

    @cached_property
    def _kubelet(self) -> Document:
        own = self._documents.get("KubeletConfiguration", {})
        if self._stored and "KubeletConfiguration" in self._stored.documents:
            return self._with_the_real_dns(own)
        *_, defaults = yaml.safe_load_all(self.fleet[self.lead.name].run(_KUBELET_DEFAULTS).stdout)
        domain = dig(self._config.cluster, "networking", "dnsDomain", default="cluster.local")
        return merged(defaults | {"clusterDNS": [self._usual_dns], "clusterDomain": domain}, own)

    def _with_the_real_dns(self, kubelet: Document) -> Document:
        """The cluster's config may hold the mistake too. A link-local address is a cache on each node."""
        listed = kubelet.get("clusterDNS") or []
        real = self.kubectl("get", "service/kube-dns", "--namespace=kube-system", "-o=jsonpath={.spec.clusterIP}").text
        is_right = real in listed or any(str(address).startswith("169.254.") for address in listed)
        return kubelet if is_right or real != self._usual_dns else kubelet | {"clusterDNS": [real]}

    @property
    def _usual_dns(self) -> str:
        services = dig(self._config.cluster, "networking", "serviceSubnet", default="10.96.0.0/12")
        return str(ip_network(services.partition(",")[0], strict=False)[10])

    def of_host(self, host: HostFacts) -> Iterator[Difference]:
        shell, vitals, is_plane = self.fleet[host.name], self.examination.vitals[host.name], is_control_plane(host)
        pods = static_pods.sources(host) if is_plane else []
        read = (path for pod in pods for path in static_pods.paths_named(texts.parsed_or_empty(pod)))
        patches = owners_patches(host)
        seen = read_sections(
            shell,
            "host.sh",
            "follow the references of its settings",
            package="baseline",
            PATHS="\n".join([patches, *read, *services.paths_named(host)]),
            SERVERS=" ".join(url for pod in pods for url in static_pods.etcd_servers(texts.parsed_or_empty(pod))),
            IS_CONTROL_PLANE="yes" * is_plane,
        )
        missing = seen.text("missing").splitlines()
        programs = {name: path.strip() for name, path in seen.under("program").items()}
        yield from services.start_flaws("kubelet", host.name, seen.under("kubelet"), programs, missing)
        yield from services.kubelet_flags(host.name, vitals.files, seen.text("kubelet_start"))
        if host.kubernetes.runtime == "containerd":
            yield from services.start_flaws("containerd", host.name, seen.under("containerd"), programs, missing)
            yield from services.containerd_config(host, seen.text("containerd_defaults"))
        yield from services.kubelet_config(host, self._kubelet, missing)
        config = self._config.text_for(host, "" if patches in missing else patches) if is_plane else ""
        servers = [
            shared_server(self.examination),
            *(["https://{}:{}".format(*own_endpoint(host))] if is_plane else []),
        ]
        yield from certificates.broken(host.name, seen.text("certificates"), config)
        yield from kubeconfigs.differences(shell, host, vitals, servers, config)
        generated = generated_static_pods(shell, config) if is_plane else {}
        dead = {url: " ".join(why) for url, *why in seen.rows("servers")}
        for pod in pods:
            is_external = pod.component == "etcd" and not (pod.text or host.kubernetes.has_etcd_data)
            if pod.component in generated and not is_external:
                expected = generated[pod.component]
                for difference in static_pods.differences(pod, expected, vitals, missing, dead):
                    yield static_pods.fitted_to_the_data(difference, expected, seen.text("etcd_data").splitlines())

    def of_addon(self, name: str) -> Iterator[Difference]:
        script = f"kubeadm init phase addon {name} --print-manifest --config /dev/stdin"
        printed = self.kubectl.shell.run(
            script, self._config.text_for(self.lead), log_as=f"have kubeadm generate {name}"
        )
        expected = [item for item in yaml.safe_load_all(printed.stdout) if item]
        for item, found in objects.as_they_are(self.kubectl, name, expected):
            yield from objects.differences(name, item, found)
