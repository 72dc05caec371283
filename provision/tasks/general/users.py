"""Accounts and groups."""

import re
import shlex
from typing import Annotated, Literal

from pydantic import AfterValidator

from provision.engine.target import HostPath, Target
from provision.engine.task import Values, Work, task
from provision.model.change import Change, Run
from provision.model.fields import shaped
from provision.tasks.general.paths import Names
from provision.tasks.general.text import Presence

_ACCOUNT = "getent group; echo; getent passwd {name} || exit 0; getent shadow {name} || true"
_MAKE_HOME = "cp -RT /etc/skel {home} || mkdir -p {home}; chown -R {name}: {home}; chmod 700 {home}"

AccountName = Annotated[str, shaped(r"\w[\w.@-]*", "the name of an account")]


def _a_hash(password: str) -> str:
    if not re.fullmatch(r"[*!][^\s:]*|\$[^\s:]+|", password):
        raise ValueError("expected a hash; write {{ 'the password' | password_hash('sha512') }}")
    return password


@task(aliases={"user": "name", "createhome": "create_home"})
def user(
    target: Target,
    name: AccountName,
    state: Presence = "present",
    uid: int | None = None,
    group: str | None = None,
    groups: Names | None = None,
    append: bool = False,
    shell: str | None = None,
    home: HostPath | None = None,
    comment: str | None = None,
    create_home: bool = True,
    system: bool = False,
    password: Annotated[str, AfterValidator(_a_hash)] | None = None,
    update_password: Literal["always", "on_create"] = "always",
    remove: bool = False,
) -> Work:
    """Make an account, change it or remove it. `password` is a hash, such as the filter `password_hash` makes."""
    known_groups, account, shadow = _account(target, name)
    if state == "absent":
        if account:
            yield Run("userdel", *(["--remove"] if remove else []), name, summary=f"remove the user {name}")
        return {"name": name, "state": state}
    numbers = {key: row[2] for row in known_groups for key in (row[0], row[2])}
    gid = None if group is None else numbers.get(group, group)
    wanted = {"--uid": uid and str(uid), "--gid": gid, "--comment": comment, "--home": home, "--shell": shell}
    now = dict(zip(wanted, account[2:], strict=False))
    options = [f"{key}={value}" for key, value in wanted.items() if value is not None and value != now.get(key)]
    member_of = {row[2] for row in known_groups if name in row[3].split(",")}
    listed = {numbers.get(one, one) for one in groups or ()}
    if groups is not None and (listed - member_of if append else listed ^ member_of):
        options += [f"--groups={','.join(groups)}", *(["--append"] if append and account else [])]
    if not account:
        options = [option.replace("--home=", "--home-dir=", 1) for option in options]
        options += ["--create-home" if create_home else "--no-create-home", *(["--system"] if system else [])]
        options += ["--no-user-group"] if group is None and name in numbers else []
        yield Run("useradd", *options, name, summary=f"add the user {name}")
    elif options:
        yield Run("usermod", *options, name, summary=f"change the user {name}")
    if account and create_home:
        folder = shlex.quote(home or account[5])
        yield Change(_MAKE_HOME.format(home=folder, name=name), f"make {name}'s home", unless=f"test -e {folder}")
    if password is not None and shadow[1:2] != [password] and (not account or update_password == "always"):
        yield Run("chpasswd", "--encrypted", stdin=f"{name}:{password}\n", summary=f"set {name}'s password")
    values: Values = {"name": name, "state": state}
    if account := _account(target, name)[1] if options else account:
        values |= {"uid": int(account[2]), "group": int(account[3])}
        values |= dict(zip(("comment", "home", "shell"), account[4:], strict=True))
    return values


def _account(target: Target, name: str) -> tuple[list[list[str]], list[str], list[str]]:
    """All groups, the account, and its password's entry."""
    groups, _, own = target.read(_ACCOUNT.format(name=shlex.quote(name))).text.partition("\n\n")
    rows: list[list[str]] = [*(line.split(":") for line in own.splitlines()), [], []]
    return [line.split(":") for line in groups.splitlines()], rows[0], rows[1]


@task
def group(
    target: Target, name: AccountName, state: Presence = "present", gid: int | None = None, system: bool = False
) -> Work:
    """Make a group of users, or remove it."""
    entry = target.read(f"getent group {shlex.quote(name)} || true").text.split(":")[2:]
    number = [] if gid is None else [f"--gid={gid}"]
    if state == "absent":
        if entry:
            yield Run("groupdel", name)
    elif not entry:
        yield Run("groupadd", *number, *(["--system"] if system else []), name)
    elif gid not in (None, int(entry[0])):
        yield Run("groupmod", *number, name)
    return {"name": name, "state": state}
