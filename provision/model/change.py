"""Changes: what tasks yield, `plan` lists and `up` applies."""

import hashlib
import json
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal, TypedDict, Unpack

from provision.model.documents import Document, dig
from provision.model.host_facts import HostFacts
from provision.model.needs import Need
from provision.model.paths import BACKUPS, KUBECTL
from provision.model.scripts import edit, write
from provision.model.snapshot import Snapshot

Outdates = Literal["host", "state", "cluster", "nothing"]
# The input is the content's digest, then the content: a dropped connection must not pass for the end of the file.
_WRITE = """\
read -r digest
target=$(readlink -m -- {path}); new=$(dirname "$target")/.provision-new.$$
(umask 022; mkdir -p "$(dirname "$target")"); trap 'rm -f "$new"' EXIT
(umask 077; cat > "$new")
[ "$(sha256sum < "$new")" = "$digest  -" ] || {{ echo "the content did not arrive whole" >&2; exit 1; }}
if [ -e "$target" ]; then
    chown --reference="$target" "$new" || [ "$(id -u)" != 0 ]; chmod --reference="$target" "$new"
else {default}; fi
{finish}
sync "$new"
# A file that is a mount point cannot be replaced, only rewritten.
if mountpoint -q "$target"; then cat "$new" > "$target"; else mv -fT "$new" "$target"; fi"""
API_IS_STARTING = (
    "connection refused|was refused|i/o timeout|TLS handshake timeout|unexpected EOF|etcdserver: |"
    ": EOF|connection reset|connection lost|"  # As a load balancer passes it on.
    'User "kubernetes-admin" cannot|'  # It has not read the roles yet.
    "unable to handle the request|failed calling webhook|no matches for kind"
)


class NotYetError(Exception):
    """A later value does not exist so far. The engine looks again until it does."""


@dataclass(frozen=True)
class Later:
    """Text that depends on what earlier changes bring about, such as a node's pod range."""

    name: str
    resolve: Callable[[Snapshot], str]


Text = str | Later


def now_or_later(name: str, resolve: Callable[[Snapshot], str], snapshot: Snapshot) -> Text:
    try:
        return resolve(snapshot)
    except NotYetError:
        return Later(name, resolve)


@dataclass(frozen=True)
class Change:
    """A shell script, run as root. It stops at its first error."""

    script: Text
    summary: str
    stdin: Text = field(default="", repr=False)
    """The way to pass a secret: it is never logged."""
    _: KW_ONLY
    unless: str | None = None
    """A script that changes nothing, gets the same input, and succeeds if the change is not needed."""
    on: str | None = None
    """The host to run on, where that is not the task's own."""
    timeout: float = 600
    use_proxy: bool = False
    retry_on: str | None = None
    """A pattern in the output of a failure that is known to pass."""
    slow_to_pass: str | None = None
    """A pattern for those among them that are retried for as long as a Wait may take."""
    confirm: Callable[[Snapshot], str] | None = None
    """Gets the facts as they are afterwards, and returns what is still wrong. If anything is, it gets a second go."""
    predict: Callable[[Snapshot], Snapshot] | None = None
    """For `plan`: the facts as later tasks will find them."""
    guarded: bool = False
    """It may wait in vain for a long time, so the run's guard looks on and can end it."""
    note: str | None = None
    """Something that the user has to be told."""
    note_lines: str | None = None
    """The same for what only the script finds out: a pattern for lines of its standard error."""
    advice: str | None = None
    """What to do if it fails."""
    explain: Callable[[str], str] | None = field(default=None, repr=False)
    """For a script that may print secrets. Its standard output is not logged, and this makes that into the error."""
    optional: bool = False
    """Its failure is only a warning."""
    by_hand: str | None = field(default=None, repr=False)
    """For `plan --commands`, where the script is not what a person would type. Empty if they need do nothing."""
    fed_by_hand: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)
    """In place of `by_hand`: commands, each with an input that is too long to paste, or secret."""
    by_playbook: str | None = None
    """In place of `by_hand`, for what is provision's own and teaches nothing: a built-in playbook that does it."""
    why: str | None = None
    """For `plan --commands`, where the first line of the task's docstring does not say it."""
    needs: Need | None = None
    """What it downloads, for this computer to bring first."""
    outdates: Outdates = "host"
    """Which facts the rest of the run must read again. Each level holds the next; `state` lacks programs and images."""


class Options(TypedDict, total=False):
    stdin: Text
    unless: str | None
    on: str | None
    timeout: float
    use_proxy: bool
    retry_on: str | None
    by_hand: str | None


class Wait(Change):
    """Repeat a script that changes nothing, until it succeeds. The last line that it prints says what is missing.

    It counts as no change, so only `plan --commands` shows it.
    """

    seconds: float | None = None
    """In place of the run's own limit."""

    def __init__(self, script: str, what: str, *, on: str, by_hand: str | None = None, why: str | None = None) -> None:
        super().__init__(script, what, on=on, by_hand=by_hand, why=why)


class Run(Change):
    """One program. Its arguments reach it as they are, whatever they contain."""

    def __init__(self, *command: object, summary: str | None = None, **options: Unpack[Options]) -> None:
        script = shlex.join(map(str, command))
        super().__init__(script, summary or script, **options)


def backup_script(path: str) -> str:
    """Keep a numbered copy of a file, for root only."""
    return back_up(shlex.quote(path))


def back_up(word: str) -> str:
    """The same for a word of a script, such as "$file". It may name a folder."""
    # From /, because the cp of Debian 12 cannot make the parents from any other folder.
    copy = f"cd / && cp -RH --preserve=all --parents --backup=numbered {word} {BACKUPS}"
    return f"if [ -e {word} ]; then install -d -m 700 {BACKUPS}; ({copy}); fi"


BACK_UP = "back_up() { " + back_up('"$1"') + "; }"
"""Defines that as a function of the shell."""


class WriteFile(Change):
    """Replace a file in one step, unless it is already so. An existing file keeps its owner, and its mode by default.

    `validate` is a command that gets the new file's path as its last argument, and can veto the change.
    `finish` is a script to run last, in which $new is the new file and $target the old one.
    `compare=False` is for a task that already knows that the file differs.
    """

    path: str
    content: Text

    def __init__(
        self,
        path: str,
        content: Text,
        *,
        mode: int | None = None,
        backup: bool = False,
        validate: str | None = None,
        finish: str = "",
        summary: str | None = None,
        compare: bool = True,
        by_hand: str | None = None,
        outdates: Outdates = "host",
    ) -> None:
        self.path, self.content, quoted = path, content, shlex.quote(path)
        last = [
            f'chmod {mode:o} "$new"' if mode is not None else "",
            f'{validate} "$new" > /dev/null' if validate else "",
            backup_script(path) if backup else "",
            finish,
        ]
        default = 'chmod 644 "$new"' if mode is None else ":"
        script = _WRITE.format(path=quoted, default=default, finish="\n".join(filter(None, last)))
        summary = summary or f"write {path}"
        if isinstance(content, Later):
            sealed = Later(content.name, lambda now: _sealed(content.resolve(now)))
            super().__init__(script, summary, sealed, by_hand=by_hand, outdates=outdates)
            return
        unless = f'read -r digest; [ "$(sha256sum < {quoted})" = "$digest  -" ]'
        if mode is not None:
            unless += f'\n[ "$(stat -L -c %a {quoted})" = {mode:o} ]'
        by_hand = write(path, content, mode) if by_hand is None else by_hand
        sealed_text, check = _sealed(content), unless if compare else None
        super().__init__(script, summary, sealed_text, unless=check, by_hand=by_hand, outdates=outdates)


def digest(content: str) -> str:
    return hashlib.sha256(content.encode(errors="surrogateescape")).hexdigest()


def _sealed(content: str) -> str:
    return f"{digest(content)}\n{content}"


class Apply(Change):
    """Make Kubernetes objects so, from a control plane. With `compare`, it is skipped if they already are.

    `public` says that they hold no secret, so that a plan may show them.
    """

    objects: tuple[Document, ...]
    public: bool

    def __init__(
        self,
        objects: Iterable[Document],
        summary: str,
        *,
        on: str,
        compare: bool = True,
        public: bool = False,
        why: str | None = None,
    ) -> None:
        self.objects, self.public = tuple(objects), public
        # A Job that deletes itself when it is done is not missing, so only the first line is compared.
        lasting = [item for item in self.objects if not _deletes_itself(item)]
        passing = [item for item in self.objects if _deletes_itself(item)]
        lists = [{"apiVersion": "v1", "kind": "List", "items": items} for items in (lasting, passing) if items]
        how = "--server-side --force-conflicts --field-manager=provision -f -"
        super().__init__(
            f"{KUBECTL} apply --validate=false {how}",  # The server refuses unknown fields by itself.
            summary,
            stdin="".join(f"{json.dumps(document)}\n" for document in lists),
            unless=f"sed -n 1p | {KUBECTL} diff {how}" if compare else None,
            on=on,
            retry_on=API_IS_STARTING,
            # A webhook's pod may be ready a minute or more before the kubelet hands it its certificate.
            slow_to_pass="failed calling webhook",
            why=why,
            outdates="nothing" if all(item.get("kind") == "ConfigMap" for item in self.objects) else "cluster",
        )


def _deletes_itself(item: Document) -> bool:
    return item.get("kind") == "Job" and dig(item, "spec", "ttlSecondsAfterFinished") is not None


def has_content(host: HostFacts, path: str, content: Text) -> bool:
    return isinstance(content, str) and (host.digests.get(path) == digest(content) or host.files.get(path) == content)


def ensure_file(
    host: HostFacts,
    path: str,
    content: Text,
    *,
    mode: int | None = None,
    backup: bool = False,
    by_hand: str | None = None,
    outdates: Outdates = "host",
) -> Iterator[Change]:
    """For files that the facts cover, so that checking them costs no round trip."""
    if not has_content(host, path, content):
        if by_hand is None and backup and isinstance(content, str) and (old := host.files.get(path)):
            by_hand = edit(path, old, content) + (f"\nchmod {mode:o} {shlex.quote(path)}" if mode else "")
        yield WriteFile(path, content, mode=mode, backup=backup, compare=False, by_hand=by_hand, outdates=outdates)


def predict_file(host: HostFacts, path: str, text: str | None) -> Callable[[Snapshot], Snapshot]:
    """For `predict`. With no text, the file is gone."""

    def predict(snapshot: Snapshot) -> Snapshot:
        facts = snapshot.hosts[host.name]
        files = {other: content for other, content in facts.files.items() if other != path}
        if text is not None:
            files[path] = text
        return replace(snapshot, hosts={**snapshot.hosts, host.name: replace(facts, files=files)})

    return predict
