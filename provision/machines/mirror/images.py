"""The images that kubeadm asks for, packed from Debian's and conda-forge's programs.

Each holds no tool that upstream's image lacks, so nothing can come to depend on one.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from provision.addons.ingress import TRAEFIK_IMAGE, TRAEFIK_VERSION
from provision.machines.computer import architecture, run
from provision.machines.mirror.conda import coredns_program, kubernetes_programs, program_of
from provision.machines.mirror.debian import BUILT, in_toolbox
from provision.model.upstream import PROBE_IMAGE
from provision.model.version import Version

# `add PROGRAM PATH` puts a program in the image, with the libraries that it loads.
_PACK = """
cd "$1"
mkdir -p etc tmp usr/local/bin; chmod 1777 tmp
libraries() { ldd "$@" 2> /dev/null | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs -r cp -L --parents -t .; }
add() { install -D "$1" "./$2"; libraries "$1"; }
# conda-forge's Go programs load no library, and still name the loader.
loader() { cp -L --parents "$(ldd /bin/sh | grep -o '/[^ ]*/ld-linux[^ ]*')" .; }
"""
_IPTABLES = """
add /usr/sbin/xtables-nft-multi usr/sbin/xtables-nft-multi
add /usr/sbin/conntrack usr/sbin/conntrack
add /usr/sbin/nft usr/sbin/nft
for name in iptables ip6tables; do
    for end in '' -save -restore; do ln -s xtables-nft-multi usr/sbin/$name$end; done
done
cp -a --parents /usr/lib/*/xtables /etc/protocols . 2> /dev/null || true
libraries /usr/lib/*/xtables/*.so
"""
_ETCD = "for name in etcd etcdctl etcdutl; do add /usr/bin/$name usr/local/bin/$name; done"
_BUSYBOX = """
add /usr/bin/busybox bin/busybox
for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
"""


@dataclass(frozen=True)
class Image:
    name: str
    contents: str
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()

    @property
    def stamp(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()


@cache
def etcd_tag() -> str:
    """The true version of the sandbox's etcd. kubeadm picks etcd's flags by the tag."""
    return f"{Version.find(in_toolbox('etcd --version'))}-0"


def images_for(version: Version, with_traefik: bool = False) -> Iterator[Image]:
    programs = kubernetes_programs(version)
    if with_traefik:  # It is as large as all the rest.
        traefik = program_of("traefik", "traefik", TRAEFIK_VERSION)
        yield Image(TRAEFIK_IMAGE, f"add {traefik} usr/local/bin/traefik; loader", entrypoint=("traefik",))
    yield Image(PROBE_IMAGE, _BUSYBOX, command=("sh",))
    yield Image(f"registry.k8s.io/etcd:{etcd_tag()}", _ETCD, command=("etcd",))
    for name in run(programs / "kubeadm", "config", "images", "list", f"--kubernetes-version=v{version}").split():
        program = name.rpartition("/")[2].partition(":")[0]
        if program == "pause":
            # kubeadm upgrade runs it with -v, and wants success. env gives that, and otherwise becomes the pause.
            yield Image(name, "add /usr/bin/catatonit pause; add /usr/bin/env env", ("/env",), ("/pause", "-P"))
        elif program == "coredns":
            yield Image(name, f"add {coredns_program()} coredns; loader", entrypoint=("/coredns",))
        elif program != "etcd":
            extras = _IPTABLES if program == "kube-proxy" else ""
            yield Image(name, f"add {programs / program} usr/local/bin/{program}; loader\n{extras}", command=(program,))


@contextmanager
def packed(image: Image) -> Iterator[Path]:
    """The image as an archive of the kind that `docker save` writes."""
    stage = BUILT / "stage"
    shutil.rmtree(stage, ignore_errors=True)
    run("mkdir", "-p", stage / "root")
    try:
        in_toolbox(f"{_PACK}\n{image.contents}\ntar -cf ../layer.tar .", stage / "root")
        with (stage / "layer.tar").open("rb") as layer:
            digest = hashlib.file_digest(layer, "sha256").hexdigest()
        config = {
            "architecture": architecture(),
            "os": "linux",
            "config": {
                "Entrypoint": image.entrypoint,
                "Cmd": image.command,
                "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"],
            },
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        }
        (stage / "config.json").write_text(json.dumps(config))
        (stage / "manifest.json").write_text(json.dumps([{"Config": "config.json", "Layers": ["layer.tar"]}]))
        run("tar", "-C", stage, "-cf", stage / "image.tar", "manifest.json", "config.json", "layer.tar")
        yield stage / "image.tar"
    finally:
        shutil.rmtree(stage)
