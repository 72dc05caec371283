"""CRI-O's settings. Both files are drop-ins, so the user's own stay as they are."""

import tomllib
from collections.abc import Mapping

import tomlkit

from provision.model.documents import dig
from provision.model.fields import mirror_location
from provision.model.paths import CNI_CONFIGS, CNI_PROGRAMS, CRIO_CONFIG, CRIO_DROP_IN


def drop_in(files: Mapping[str, str], pause_image: str, cgroup_driver: str) -> str:
    theirs = (text for path, text in sorted(files.items()) if path.startswith(CRIO_CONFIG) and path != CRIO_DROP_IN)
    listed = [found for text in theirs if (found := dig(tomllib.loads(text), "crio", "network", "plugin_dirs"))]
    folders = [CNI_PROGRAMS, *(folder.rstrip("/") for folder in (listed[-1] if listed else ()))]
    settings = {
        # With cgroupfs, CRI-O does not start unless its monitors are in the pod's cgroup.
        "runtime": {"cgroup_manager": cgroup_driver} | ({"conmon_cgroup": "pod"} if cgroup_driver != "systemd" else {}),
        "image": {"pause_image": pause_image},
        # With no network named, it takes the config that sorts first, as the other runtimes do.
        "network": {"cni_default_network": "", "network_dir": CNI_CONFIGS, "plugin_dirs": list(dict.fromkeys(folders))},
    }
    return tomlkit.dumps({"crio": settings})


def registries(mirrors: Mapping[str, str]) -> str:
    entries = [
        {"location": registry, "mirror": [{"location": mirror_location(url), "insecure": url.startswith("http:")}]}
        for registry, url in mirrors.items()
    ]
    return tomlkit.dumps({"registry": entries}) if entries else ""
