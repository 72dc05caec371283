"""The settings of Docker and cri-dockerd: set what Kubernetes needs, and keep all else."""

import json
import re
from collections.abc import Mapping

from provision.model.fields import mirror_location
from provision.model.host_facts import Docker
from provision.model.paths import CNI_CONFIGS, CNI_PROGRAMS

UNIT = """\
[Unit]
Description=Docker's adapter for the kubelet
Wants=docker.service
After=docker.service
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=cri-dockerd
Restart=always
RestartSec=2
Delegate=yes
KillMode=process

[Install]
WantedBy=multi-user.target
"""
_DRIVER = "native.cgroupdriver="


def daemon(text: str, docker: Docker, cgroup_driver: str, mirrors: Mapping[str, str]) -> str:
    """The same text if it already meets the needs.

    What is in force is not repeated: it may come from a flag, and Docker refuses a setting that it is given twice.
    """
    old = json.loads(text.strip() or "{}")
    new = dict(old)
    options = old.get("exec-opts", [])
    driver = next((o.removeprefix(_DRIVER) for o in options if o.startswith(_DRIVER)), docker.cgroup_driver)
    if driver != cgroup_driver:
        new["exec-opts"] = [*(o for o in options if not o.startswith(_DRIVER)), _DRIVER + cgroup_driver]
    if not (docker.live_restore or docker.in_swarm):  # Containers then outlive a restart. A swarm forbids it.
        new.setdefault("live-restore", True)
    for key, ours in mirror_settings(mirrors).items():
        if missing := [entry for entry in dict.fromkeys(ours) if entry not in old.get(key, [])]:
            new[key] = [*missing, *old.get(key, [])]
    return text if new == old else json.dumps(new, indent=2) + "\n"


def mirror_settings(mirrors: Mapping[str, str]) -> dict[str, list[str]]:
    plain = [mirror_location(url).partition("/")[0] for url in mirrors.values() if url.startswith("http:")]
    # Docker takes a mirror for Docker Hub alone, and only one with no path.
    hub = [url for name, url in mirrors.items() if name == "docker.io" and "/" not in mirror_location(url)]
    return {"insecure-registries": plain, "registry-mirrors": [url.removesuffix("/v2") for url in hub]}


def without(text: str, key: str, value: str) -> str:
    settings = json.loads(text)
    settings[key].remove(value)
    return json.dumps({name: given for name, given in settings.items() if given or name != key}, indent=2) + "\n"


def drop_in(command: str, pause_image: str) -> str:
    """cri-dockerd has only flags, so its unit's command is repeated with ours."""
    command = command or "cri-dockerd"
    theirs = re.search(r"--cni-bin-dir[= ]([^\s\"']+)", command)
    flags = {
        "network-plugin": "cni",
        "cni-conf-dir": CNI_CONFIGS,
        "cni-bin-dir": ",".join(dict.fromkeys([CNI_PROGRAMS, *(theirs[1].split(",") if theirs else ())])),
        "pod-infra-container-image": pause_image,
    }
    others = re.sub(rf"\s+--({'|'.join(flags)})(=\S*|\s+\S+)", "", command)
    return f"[Service]\nExecStart=\nExecStart={others} {' '.join(f'--{k}={v}' for k, v in flags.items())}\n"
