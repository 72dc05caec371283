"""Install and remove packages."""

import fnmatch
import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from provision.engine.target import Target
from provision.engine.task import Work, task
from provision.engine.templates import NeedsAnsible
from provision.model.change import Change, Run
from provision.tasks.general.paths import Names
from provision.tasks.node.downloads import NETWORK_HICCUP

_APT = "DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=a apt-get --yes -o DPkg::Lock::Timeout=600"
_KEEP_SETTINGS = "-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold"
_MAY_PASS = f"Could not get lock|{NETWORK_HICCUP}"
_INSTALLED = "dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Version}\\n'"
_CACHE_TIME = """\
cache_time() { stat -c %Y /var/lib/apt/periodic/update-success-stamp 2> /dev/null || stat -c %Y /var/lib/apt/lists; }
"""
_UPDATE = f"""{_CACHE_TIME}\
before=$(cache_time); apt-get update --error-on=any >&2; [ "$(cache_time)" = "$before" ] || echo changed"""
_UPGRADES = {"yes": "upgrade --with-new-pkgs", "safe": "upgrade --with-new-pkgs"}
_UPGRADES |= {"dist": "dist-upgrade", "full": "dist-upgrade"}
_MISSING_RPMS = """\
for name; do
    { rpm -q "$name" || rpm -q --whatprovides "$name" || rpm -qa "$name" | grep .; } > /dev/null || echo "$name"
done"""
_MANAGER = "if command -v dnf > /dev/null; then echo dnf; elif command -v dpkg > /dev/null; then echo apt; fi"
_HOUR = 3600


def _no_options(names: list[str]) -> list[str]:
    if odd := [name for name in names if name.startswith("-") or not name.strip()]:
        raise ValueError(f"{odd[0]!r} cannot name a package")
    return names


def _spelling(word: Any) -> Any:
    others = {"installed": "present", "removed": "absent", "true": "yes", "false": "no"}
    return others.get(str(word).lower(), word)


Packages = Annotated[Names, AfterValidator(_no_options)]
PackageState = Annotated[Literal["present", "absent", "latest"], BeforeValidator(_spelling)]


@task(aliases={"pkg": "name"})
def package(target: Target, name: Packages, state: PackageState = "present", update_cache: bool = False) -> Work:
    """Install or remove packages with apt or dnf, whichever the host has."""
    manager = target.read(_MANAGER).text.strip()
    if manager not in ("apt", "dnf"):
        raise NeedsAnsible("this host has neither apt nor dnf")
    return (yield from (apt if manager == "apt" else dnf)(target, name, state, update_cache))


@task(aliases={"pkg": "name", "package": "name", "update-cache": "update_cache", "allow_downgrades": "allow_downgrade"})
def apt(
    target: Target,
    name: Packages | None = None,
    state: PackageState = "present",
    update_cache: bool = False,
    cache_valid_time: int = 0,
    upgrade: Annotated[Literal["no", "yes", "safe", "full", "dist"], BeforeValidator(_spelling)] = "no",
    autoremove: bool = False,
    purge: bool = False,
    install_recommends: bool | None = None,
    allow_downgrade: bool = False,
    allow_change_held_packages: bool = False,
    default_release: str = "",
    force: bool = False,
    force_apt_get: bool = True,
) -> Work:
    """Install, remove or upgrade Debian packages. A name may have a version, as in `kubelet=1.34.*`."""
    if name and upgrade != "no":
        raise ValueError("give either name or upgrade")
    updated = False
    if update_cache or cache_valid_time:
        fresh = (
            f"{_CACHE_TIME}ls /var/lib/apt/lists/*Release; [ $(($(date +%s) - $(cache_time))) -lt {cache_valid_time} ]"
        )
        change = Change(_UPDATE, "update the list of packages", use_proxy=True, retry_on=_MAY_PASS, outdates="nothing")
        if not cache_valid_time or not target.read(fresh, check=False).ok:
            output = yield change
            updated = not output or bool(output.text.strip())
    flags = {
        "--auto-remove": autoremove,
        "--purge": purge,
        "--no-install-recommends": install_recommends is False,
        "--install-recommends": install_recommends,
        "--allow-downgrades": allow_downgrade or force,
        "--allow-change-held-packages": allow_change_held_packages or force,
        "--allow-unauthenticated": force,
        shlex.quote(f"--target-release={default_release}"): default_release,
    }
    if name == ["*"] and state == "latest":
        name, upgrade = None, "yes"
    if name is not None:
        verb = "remove" if state == "absent" else "install"
        names = name if state == "latest" else _not_yet_so(target, name, state, purge)
        action = f"{verb} {shlex.join(names)}" if names else ""
    elif upgrade != "no" or autoremove:
        action = _UPGRADES.get(upgrade, "autoremove")
    else:
        return {"changed": updated, "cache_updated": updated}
    command = f"{_APT} {_KEEP_SETTINGS} {' '.join(flag for flag, is_on in flags.items() if is_on)} {action}"
    if not action or (target.check_mode and not _would_act(target, command)):
        return {"changed": False, "cache_updated": updated}
    output = yield Change(command, f"apt-get {action}", timeout=_HOUR, use_proxy=True, retry_on=_MAY_PASS)
    idle = output and re.search(r"(?m)^0 upgraded, 0 newly installed, 0 to remove", output.text)
    return {"changed": not idle, "cache_updated": updated}


def _not_yet_so(target: Target, names: list[str], state: str, purge: bool) -> list[str]:
    """apt-get would also upgrade a package that is there, and refuses to remove one that it has not heard of."""
    counted = ("installed", "config-files") if purge and state == "absent" else ("installed",)
    rows = [line.split() for line in target.read(_INSTALLED).text.splitlines()]
    versions = {row[1]: row[2] for row in rows if row[0] in counted}

    def is_there(entry: str) -> bool:
        pattern, _, version = entry.partition("=")
        if "*" in pattern and state == "present":  # Only apt knows what else matches.
            return False
        return any(
            fnmatch.fnmatchcase(versions[name], version or "*")
            for name in fnmatch.filter(versions, pattern.split(":")[0])
        )

    return [name for name in names if is_there(name) == (state == "absent")]


def _would_act(target: Target, command: str) -> bool:
    """A package that it cannot find may be in a repository that an earlier task would have added."""
    trial = target.read(f"{command} --simulate", check=False)
    return not trial.ok or bool(re.search(r"(?m)^(Inst|Remv|Purg) ", trial.text))


@task(other_names=("yum",), aliases={"pkg": "name", "expire-cache": "update_cache"})
def dnf(
    target: Target,
    name: Packages | None = None,
    state: PackageState = "present",
    update_cache: bool = False,
    enablerepo: Names | None = None,
    disablerepo: Names | None = None,
    exclude: Names | None = None,
    disable_excludes: str = "",
) -> Work:
    """Install, remove or upgrade RPM packages."""
    options = [f"--disablerepo={repository}" for repository in disablerepo or ()]
    options += [f"--enablerepo={repository}" for repository in enablerepo or ()]
    options += [f"--exclude={pattern}" for pattern in exclude or ()]
    options += [f"--setopt=disable_excludes={disable_excludes}"] if disable_excludes else []
    program = shlex.join(["dnf", *options, *(["--refresh"] if update_cache else [])])
    if not name:
        if update_cache:
            yield Change(f"{program} makecache", "update the list of packages", use_proxy=True, outdates="nothing")
        return {"changed": False}
    missing = target.read(f"set -- {shlex.join(name)}\n{_MISSING_RPMS}").text.splitlines()
    there = [entry for entry in name if entry not in missing]
    actions = {"remove": there} if state == "absent" else {"install": missing}
    if state == "latest" and there:
        has_updates = target.read(f"{program} check-update {shlex.join(there)}", check=False, timeout=_HOUR).status
        actions["upgrade"] = there if has_updates else []
    changed = False
    for verb, names in actions.items():
        if names:
            script, summary = f"{program} --assumeyes {verb} {shlex.join(names)}", f"dnf {verb} {' '.join(names)}"
            output = yield Change(script, summary, timeout=_HOUR, use_proxy=True, retry_on=NETWORK_HICCUP)
            changed |= not (output and "Nothing to do" in output.text)
    return {"changed": changed}


@task
def dpkg_selections(target: Target, name: str, selection: Literal["install", "hold", "deinstall", "purge"]) -> Work:
    """Hold a Debian package at its version, or with `install` let it go."""
    said = target.read(f"dpkg --get-selections -- {shlex.quote(name)}").text.split()
    if not said and not target.check_mode:
        raise ValueError(f"{name} is not installed")
    if said[1:2] != [selection]:
        yield Run("dpkg", "--set-selections", stdin=f"{name} {selection}\n", summary=f"set {name} to {selection}")
    return {"before": said[1] if said else "not present", "after": selection}
