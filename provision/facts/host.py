"""Run the facts script on a host, and parse what it prints."""

import re
import time
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Literal

from provision.cni.footprints import STATE_FILES, STATE_PATHS
from provision.facts.kubeadm_files import parse_kubernetes
from provision.facts.networking import parse_links, parse_network_state, parse_resolvers, parse_routes
from provision.facts.sections import Sections, read_sections
from provision.model.host_facts import Account, Docker, FileSystem, HostFacts, Package, Service, Swap, System
from provision.model.objects import qualified
from provision.model.paths import CRICTL_CONFIG, SAVES, UNFINISHED_BUILD, UNFINISHED_RESTORE
from provision.model.records import BuildSettings, Save
from provision.model.runtimes import runtime_at
from provision.model.version import Version
from provision.remote.shell import Shell

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_CAP_SYS_RESOURCE = 24
_X86_64_V2 = ("cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3")  # As /proc/cpuinfo spells them.
_PACKAGE_MANAGERS: dict[str, Literal["apt", "dnf"]] = {"apt": "apt", "dnf": "dnf"}


def observe_host(shell: Shell, same_software: HostFacts | None = None, only: Collection[str] = ()) -> HostFacts:
    """Asking for versions and images takes half of the time, so those may come from earlier facts.

    With `only`, the other sections of host.sh are not read, and seem empty.
    """
    settings = {"STATE_PATHS": " ".join(STATE_PATHS), "STATE_FILES": " ".join(STATE_FILES)}
    settings |= {"SKIP_SOFTWARE": "yes" if same_software or only else "", "ONLY": " ".join(only)}
    asked = shell.pace.clock.monotonic()
    sections = read_sections(shell, "host.sh", "read the facts", **settings)
    shell.pace.facts_came(asked)
    host = parse_host(shell.name, shell.peer_address, sections, time.time())
    if old := same_software:
        host = replace(host, programs=old.programs, docker=old.docker, kubeadm_images=old.kubeadm_images)
        return replace(host, images=old.images, other_images=old.other_images)
    return host


def parse_host(name: str, ssh_address: str | None, sections: Sections, received: float) -> HostFacts:
    system = next(sections.blocks("system"))
    digests = {line[66:]: line[:64] for line in sections.text("digests").splitlines()}
    crictl = re.search(r"(?m)^runtime-endpoint:\W*([^\s\"']+)", sections.text(CRICTL_CONFIG))
    return HostFacts(
        name=name,
        ssh_address=ssh_address,
        login=Account(system.get("login", "root"), system.get("home", "/root")),
        system=_system(system, float(sections.text("clock") or received) - received),
        links=parse_links(sections.json("links"), sections.text("link_kinds")),
        routes=parse_routes(sections.json("routes")),
        resolvers=parse_resolvers(sections.text("resolvers")),
        swap=Swap(
            active=tuple(row[0] for row in sections.rows("swaps")),
            units={row[0]: row[-1] for row in sections.rows("swap_units") if row[-1] in ("enabled", "generated")},
        ),
        sysctls={
            path.removeprefix("/proc/sys/").replace("/", "."): value
            for path, _, value in (line.partition(":") for line in sections.text("sysctls").splitlines())
        },
        packages={
            row[0]: Package(row[1], held=row[2] == "hold")
            for row in sections.rows("packages")
            if row[-1] == "installed"
        },
        programs={row[0]: Version.find(" ".join(row)) for row in sections.rows("programs")},
        services=dict(_services(sections)),
        cni_plugins=tuple(sections.text("cni_plugins").split()),
        images=tuple(sections.text("images").split()),
        kubeadm_images=tuple(sections.text("kubeadm_images").split()),
        containerd_is_stale="containerd_is_stale" in system,
        kubernetes=parse_kubernetes(sections, digests),
        files={path: text for path, text in sections.texts.items() if path.startswith("/")},
        digests=digests,
        kubernetes_sources=tuple(sections.text("apt_sources").split()),
        network_state=parse_network_state(sections),
        saves=tuple(
            save for path, text in sections.texts.items() if path.startswith(SAVES) and (save := Save.read(text))
        ),
        unfinished_build=BuildSettings.read(sections.text(UNFINISHED_BUILD)),
        unfinished_restore=Save.read(sections.text(UNFINISHED_RESTORE)),
        other_images={
            "cri-o": tuple(sections.text("crio_images").split()),
            "docker": tuple(qualified(name) for name in sections.text("docker_images").split() if "<none>" not in name),
        },
        crictl_runtime=runtime_at(crictl[1]) if crictl else None,
        docker=_docker(sections),
        file_systems=_file_systems(sections.text("file_systems")),
        unknown=tuple(sections.unknown),
    )


def _services(sections: Sections) -> Iterator[tuple[str, Service]]:
    for unit in (unit for unit in sections.blocks("services") if "Id" in unit):
        name, state = unit["Id"].removesuffix(".service"), unit.get("SubState", "dead")
        has_failed = unit.get("Result", "success") != "success" or unit.get("LoadState") == "bad-setting"
        service = Service(
            file_state=unit.get("UnitFileState", ""),
            active=unit.get("ActiveState") == "active",
            state=state,
            crashed=has_failed or state.startswith("auto-restart"),
            starting=bool(unit.get("Job")),
            stale=name in sections.text("stale_services").split(),
        )
        yield name, service


def _file_systems(text: str) -> dict[str, FileSystem]:
    return {
        holder: FileSystem(mount, int(block) * int(blocks) >> 20, int(block) * int(free) >> 20)
        for holder, block, blocks, free, mount in re.findall(r"(\S+) (\d+) (\d+) (\d+) (.*)", text)
    }


def _docker(sections: Sections) -> Docker:
    driver, live_restore, swarm, *_ = *sections.text("docker").split(), "", "", ""
    commands = re.findall(r"(?m)^ExecStart=(.+)", re.sub(r"\s*\\\n\s*", " ", sections.text("cri_docker_unit")))
    return Docker(driver, live_restore == "true", swarm not in ("", "inactive"), commands[-1] if commands else "")


def _system(values: dict[str, str], clock_offset: float) -> System:
    machine, flags = values.get("architecture", ""), values.get("cpu_flags", "").split()
    return System(
        hostname=values.get("hostname", ""),
        description=values.get("description", "an unknown system").strip(),
        families=tuple(values.get("families", "").split()),
        architecture=_ARCHITECTURES.get(machine, machine),
        cpus=int(values.get("cpus") or 0),
        memory_mb=int(values.get("memory_kb") or 0) // 1024,
        boot_id=values.get("boot_id", ""),
        clock_offset=clock_offset,
        has_systemd="systemd" in values,
        ufw_is_on="ufw" in values,
        package_manager=_PACKAGE_MANAGERS.get(values.get("package_manager", "")),
        selinux_enforces="selinux_enforces" in values,
        kernel=values.get("kernel", ""),
        missing_cpu_flags=tuple(flag for flag in _X86_64_V2 if flags and flag not in flags),
        cgroup_v2="cgroup_v2" in values,
        has_overlayfs="overlayfs" in values,
        may_lower_oom_score=bool(int(values.get("capabilities", "0"), 16) >> _CAP_SYS_RESOURCE & 1),
    )
