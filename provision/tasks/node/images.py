"""Pull every image before it is needed, on all nodes at once."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import yaml

from provision.engine.task import task
from provision.files.package import script_in
from provision.model.change import Change, Later, NotYetError
from provision.model.documents import Document, dig
from provision.model.fields import mirror_location
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.needs import Images
from provision.model.objects import WORKLOADS, identity, images_of, pod_specs, qualified
from provision.model.paths import CONTAINERD_CONFIG
from provision.model.runtimes import SOCKETS, Runtime
from provision.model.scripts import heredoc
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Manifest, NodeSpec, Teardown
from provision.model.upstream import PROBE_IMAGE
from provision.model.version import Version
from provision.tasks.cluster.kubeadm_config import INSTALLED_VERSION, cluster_configuration, exact_version
from provision.tasks.node.containerd_config import hosts_directory
from provision.tasks.node.distributions import distribution
from provision.tasks.node.downloads import NETWORK_HICCUP

_OF_THE_RELEASE = ("kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_ON_WORKERS = ("kube-proxy", "pause", "coredns")


def kubeadm_images(cluster: ClusterSpec, snapshot: Snapshot) -> dict[str, str]:
    """By component. The tags are the installed kubeadm's, since they change between patches."""
    version = exact_version(cluster, snapshot)
    config = cluster_configuration(cluster, version)
    images = {}
    for default in snapshot.hosts[cluster.first_control_plane.host].kubeadm_images:
        name, _, tag = default.rpartition("/")[2].partition(":")
        own = dig(config, *{"etcd": ("etcd", "local"), "coredns": ("dns",)}.get(name, (name,)), default={})
        tag = f"v{version}" if name.startswith("kube-") else own.get("imageTag", tag)
        images[name] = qualified(f"{own.get('imageRepository', config['imageRepository'])}/{name}:{tag}")
    if not images:
        raise NotYetError
    return images


@task
def pull_images(
    host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown
) -> Iterator[Change]:
    """Images that are pulled now, on all nodes at once, keep nothing waiting later."""
    is_member = teardown.spares(host)

    def missing(images: Iterable[str], facts: HostFacts = host) -> list[str]:
        return [image for image in dict.fromkeys(images) if image not in facts.images_in(node.runtime)]

    def later(now: Snapshot) -> str:
        facts = now.hosts[host.name]
        images = missing(_wanted(node, cluster, now, is_member), facts)
        return _pull(facts, cluster, images) if images else "true"

    try:
        if not (images := missing(_wanted(node, cluster, snapshot, is_member))):
            return
        pull = _pulling(host, cluster, images)
        if not is_member:
            pull = replace(pull, by_hand=_pull_by_hand(host, node, cluster, snapshot, is_member))
    except NotYetError:
        known = missing(_beyond_kubeadm(cluster, snapshot, is_member))
        pull = replace(
            _pulling(host, cluster, known, () if is_member else _of_the_release(node, cluster)),
            script=Later("the list of images", later),
            by_hand=_pull_by_hand(host, node, cluster, snapshot, is_member),
        )
    yield from _get_ready_to_load(host, cluster)
    advice = "The node has to reach that image's registry, directly or through `proxy` or `mirrors`."
    advice += " `cni: bridge` needs no image for the pod network." if cluster.cni_manifest else ""
    yield replace(pull, advice=advice)


@task
def pull_upgrade_images(host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """The new version's images, before anything is stopped."""
    if missing := [image for image in _own(node, cluster, snapshot) if image not in host.images_in(node.runtime)]:
        yield from _get_ready_to_load(host, cluster)
        yield _pulling(host, cluster, missing)


@task
def pull_workload_images(
    host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown
) -> Iterator[Change]:
    """With the images of your manifests on every node, their pods need no download."""
    objects = _to_come(cluster.manifests, snapshot, teardown.spares(host))
    if images := _not_yet_pulled(objects, host, cluster, _beyond_kubeadm(cluster, snapshot, teardown.spares(host))):
        yield _trying_to_pull(host, cluster, images, "pull the manifests' images")


@task
def pull_chart_images(
    host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown
) -> Iterator[Change]:
    """With the images of your charts on every node, their pods need no download."""
    if not (charts := cluster.charts):
        return
    is_member = teardown.spares(host)
    releases = [release for release in charts.wanted if release.archive or not is_member]
    objects = [item for release in releases for item in charts.objects_of(release)]
    images = _not_yet_pulled(objects, host, cluster, _beyond_kubeadm(cluster, snapshot, is_member))
    if images or (releases and charts.awaits_helm):  # A plan cannot tell yet, and lists what `up` will.
        yield replace(_trying_to_pull(host, cluster, images, "pull the charts' images"), by_hand="")


def _not_yet_pulled(objects: list[Document], host: HostFacts, cluster: ClusterSpec, earlier: list[str]) -> list[str]:
    ours = [item for item in objects if not any(map(_is_the_kubelets_to_pull, pod_specs([item])))]
    stored = host.images_in(cluster.node(host.name).runtime)
    return [image for image in map(stored_as, images_of(ours)) if image not in (*stored, *earlier)]


def _trying_to_pull(host: HostFacts, cluster: ClusterSpec, images: list[str], summary: str) -> Change:
    return replace(
        _pulling(host, cluster, images) if images else Change("true", summary, outdates="nothing"),
        summary=summary,
        optional=True,  # Their registry may be one that only the finished cluster can reach.
        advice="The kubelet tries again when a pod needs the image.",
    )


def _pulling(host: HostFacts, cluster: ClusterSpec, images: Sequence[str], to_come: tuple[str, ...] = ()) -> Change:
    runtime, pull_each_line = cluster.node(host.name).runtime, _pull_each_line(host, cluster)
    return Change(
        pull_script(images, pull_each_line),
        "pull images",
        timeout=3600,
        use_proxy=True,
        retry_on=NETWORK_HICCUP,
        needs=Images(
            host.system.architecture, runtime, tuple(images), cluster.mirrors.registries, pull_each_line, to_come
        ),
    )


def install_loader(host: HostFacts, runtime: Runtime) -> Iterator[Change]:
    """CRI-O can only pull, so skopeo writes an image to its store."""
    if runtime == "cri-o" and "skopeo" not in host.programs:
        yield distribution(host).install("skopeo")


def _get_ready_to_load(host: HostFacts, cluster: ClusterSpec) -> Iterator[Change]:
    """Only a bundle leaves the node no other way."""
    if cluster.downloads_via == "bundle" or (cluster.downloads_via and host.system.package_manager):
        for install in install_loader(host, cluster.node(host.name).runtime):
            yield replace(install, optional=cluster.downloads_via == "cache", by_hand="")


def _is_the_kubelets_to_pull(spec: Document) -> bool:
    never = any(container.get("imagePullPolicy") == "Never" for container in spec.get("containers") or ())
    return never or bool(spec.get("imagePullSecrets"))


def _to_come(manifests: Iterable[Manifest], snapshot: Snapshot, is_member: bool) -> list[Document]:
    """A member may have dropped the images of what runs elsewhere, so it gets only those of new workloads."""
    objects = [item for manifest in manifests for item in manifest.objects]
    if not is_member:
        return objects
    running = {(w.kind, w.namespace, w.name) for w in snapshot.cluster.workloads} if snapshot.cluster else set()
    return [item for item in objects if item["kind"] in WORKLOADS and identity(item) not in running]


def _wanted(node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot, is_member: bool) -> list[str]:
    # A member's kubelet looks after what already runs there.
    own = [kubeadm_images(cluster, snapshot)["pause"]] if is_member else _own(node, cluster, snapshot)
    return [*own, *_beyond_kubeadm(cluster, snapshot, is_member)]


def _own(node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot) -> list[str]:
    images = kubeadm_images(cluster, snapshot)
    return [image for name, image in images.items() if node.role is Role.CONTROL_PLANE or name in _ON_WORKERS]


def _of_the_release(node: NodeSpec, cluster: ClusterSpec) -> tuple[str, ...]:
    """Those of `_own` whose tag is the version of Kubernetes, less that tag."""
    repository = cluster_configuration(cluster, cluster.kubernetes)["imageRepository"]
    names = [name for name in _OF_THE_RELEASE if node.role is Role.CONTROL_PLANE or name in _ON_WORKERS]
    return tuple(qualified(f"{repository}/{name}").removesuffix(":latest") for name in names)


def _beyond_kubeadm(cluster: ClusterSpec, snapshot: Snapshot, is_member: bool) -> list[str]:
    network = cluster.cni_manifest.objects if cluster.cni_manifest else ()
    addons = _to_come(cluster.addon_manifests.values(), snapshot, is_member)
    return [PROBE_IMAGE, *map(stored_as, [*images_of([*network, *addons]), *map(qualified, cluster.images)])]


def stored_as(image: str) -> str:
    """The runtime drops the tag from a name that also has a digest."""
    return re.sub(r":[^/@]*@", "@", image)


def _pull(host: HostFacts, cluster: ClusterSpec, images: list[str]) -> str:
    return pull_script(images, _pull_each_line(host, cluster))


def pull_script(images: Sequence[str], pull_each_line: str) -> str:
    return f"printf '%s\\n' {shlex.join(images)} |\n    {pull_each_line}"


def _pull_each_line(host: HostFacts, cluster: ClusterSpec) -> str:
    pull = pull_command(host, cluster.node(host.name).runtime, cluster.mirrors.registries)
    return f"xargs -n 1 -P 3 {pull} > /dev/null"


def _pull_by_hand(host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot, is_member: bool) -> str:
    """kubeadm and the kubelet pull what they need, unless that would pass the mirrors by."""
    if node.runtime != "docker" or not cluster.mirrors.registries:
        return _pull(host, cluster, [stored_as(qualified(name)) for name in cluster.images]) if cluster.images else ""
    stand_in = Version(*cluster.kubernetes.series, 999)
    config = yaml.safe_dump(cluster_configuration(cluster, stand_in))
    listing = heredoc("kubeadm config images list --config /dev/stdin", config, {f"v{stand_in}": INSTALLED_VERSION})
    others = shlex.join(_beyond_kubeadm(cluster, snapshot, is_member))
    return f"images=$({listing}\n)\nprintf '%s\\n' $images {others} |\n    {_pull_each_line(host, cluster)}"


def pull_command(host: HostFacts, runtime: Runtime, mirrors: Mapping[str, str]) -> str:
    """It takes one image as its last argument."""
    socket = SOCKETS[runtime]
    if runtime == "docker":
        return _docker_pull(mirrors)
    if "crictl" in host.programs:
        return f"crictl --runtime-endpoint {socket} --image-endpoint {socket} pull"
    if runtime == "cri-o":
        return f"sh -ec {shlex.quote(script_in('tasks.node', 'pull.sh', SOCKET=socket.removeprefix('unix://')))}"
    directory = hosts_directory(host.files.get(CONTAINERD_CONFIG, ""))
    return f"ctr --namespace k8s.io images pull --hosts-dir {shlex.quote(directory)}"


def _docker_pull(mirrors: Mapping[str, str]) -> str:
    """Docker knows no mirrors of other registries, so an image is pulled under the mirror's name and then renamed."""
    if not mirrors:
        return "docker pull"
    cases = "".join(
        f"{name}/*) copy={shlex.quote(mirror_location(url))}/${{0#*/}} ;;\n" for name, url in mirrors.items()
    )
    script = (
        f"copy=\ncase $0 in\n*@*) ;; # A digest cannot be renamed.\n{cases}esac\n"
        'if [ -n "$copy" ] && docker pull "$copy"; then docker tag "$copy" "$0"; docker rmi "$copy"\n'
        'else docker pull "$0"; fi'
    )
    return f"sh -ec {shlex.quote(script)}"
