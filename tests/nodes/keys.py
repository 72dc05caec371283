"""What can happen to a repository's signing key, as files for the sandbox's mirror to serve ahead of its own."""

import shutil
from contextlib import contextmanager

from provision.machines.computer import write_tree
from provision.machines.mirror.debian import BUILT, in_toolbox
from provision.machines.mirror.repositories import REPOSITORIES, SIGNING_KEY, key_fingerprint

# As upstream's story goes: the key signs the repository, expires, and is extended afterwards under its fingerprint.
_EXPIRE_THEN_EXTEND = """
cp -a "$1"/*.kbx "$1/private-keys-v1.d" "$GNUPGHOME"
gpg --batch --quick-set-expire "$2" seconds=4; gpg --armor --export > expired
gpg --batch --clearsign --output InRelease "$3"; sleep 5
gpg --batch --quick-set-expire "$2" 2y; gpg --armor --export > extended
"""
_SIGN_WITH_ANOTHER = """
gpg --batch --passphrase '' --quick-generate-key 'another key' rsa2048 sign never
gpg --armor --export > Release.key
gpg --batch --clearsign --output InRelease "$1"
gpg --list-keys --with-colons | grep -m 1 ^fpr | cut -d : -f 10 > fingerprint
"""


def repository(minor):
    return f"core:/stable:/v{minor}/deb"


@contextmanager
def _made_by(script, *arguments):
    folder = BUILT / "test-keys"  # Where the toolbox can see it.
    folder.mkdir(exist_ok=True)
    try:
        in_toolbox(f'export GNUPGHOME=/tmp; cd "{folder}"\n{script}', *arguments)
        yield {file.name: file.read_text() for file in folder.iterdir()}
    finally:
        shutil.rmtree(folder)


def expire(files, signed, *also_in, extended_in=None):
    """`signed` is the repository that is used; others only publish a copy of the key. Returns the expired copy."""
    with _made_by(_EXPIRE_THEN_EXTEND, SIGNING_KEY, key_fingerprint(), REPOSITORIES / signed / "Release") as copies:
        write_tree(files, {f"{path}/Release.key": copies["expired"] for path in (signed, *also_in)})
        write_tree(files, {f"{signed}/InRelease": copies["InRelease"]})
        write_tree(files, {f"{extended_in}/Release.key": copies["extended"]} if extended_in else {})
        return copies["expired"]


def sign_with_another_key(files, path):
    """As whoever controlled the server would: the key and the signature fit each other. Returns the fingerprint."""
    release = next(file for root in (files, REPOSITORIES) if (file := root / path / "Release").exists())
    with _made_by(f'printf %s "$2" > /tmp/Release\n{_SIGN_WITH_ANOTHER}', "/tmp/Release", release.read_text()) as made:
        write_tree(files, {f"{path}/{name}": made[name] for name in ("Release.key", "InRelease")})
        return made["fingerprint"].strip()
