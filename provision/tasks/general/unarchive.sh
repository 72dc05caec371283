# Unpack an archive aside, and into $DEST only if that would change something. Then it prints "changed".
[ -d "$DEST" ] || { echo "$DEST is not a folder. Make it with the task file." >&2; exit 1; }
DEST=$(readlink -f -- "$DEST")
work=$(mktemp -d /var/tmp/provision-unarchive.XXXXXX); trap 'chmod -R u+rwX "$work"; rm -rf "$work"' EXIT
archive=$work/archive
if [ -n "$SOURCE" ]; then
    archive=$(readlink -e -- "$SOURCE") || { echo "$SOURCE does not exist on the host." >&2; exit 1; }
elif [ -n "$SHA1" ]; then
    [ "$(tee "$archive" | sha1sum)" = "$SHA1  -" ] || { echo "The archive did not arrive whole." >&2; exit 1; }
else
    download --output "$archive"
fi

unpack() { # FOLDER
    folder=$1; eval "set -- $OPTIONS"
    if [ "$(head -c 2 "$archive")" != PK ]; then
        tar --extract --file "$archive" --directory "$folder" --keep-directory-symlink "$@"
    elif command -v unzip > /dev/null; then
        unzip -o -qq "$@" "$archive" -d "$folder"
    else
        echo "This host has no unzip. Install it with the task package." >&2; exit 1
    fi >&2
}
for_each() { # FOLDER SCRIPT. The script gets each of the archive's entries as $path.
    (cd "$1"; xargs -0r sh -ec "for path; do $2; done" sh < "$work/names")
}
set_attributes() { [ -z "$SET_ATTRIBUTES" ] || for_each "$1" "[ -L \"\$path\" ] || { $SET_ATTRIBUTES; }"; }
describe() { # FOLDER. A folder that is there already may have any owner and mode, unless the task names them.
    cd "$1"
    xargs -0r stat -c '%N %a %u %g' < "$work/files"; xargs -0r sha1sum < "$work/plain"
    xargs -0r stat -L -c "%n${SET_ATTRIBUTES:+ %a %u %g}" < "$work/folders"
}

mkdir "$work/new"; unpack "$work/new"; cd "$work/new"
find . -mindepth 1 \( -fprint0 ../names -type d -fprint0 ../folders \) -o -fprint0 ../files -type f -fprint0 ../plain
set_attributes "$work/new"
[ "$(describe "$work/new")" != "$(describe "$DEST" 2> /dev/null)" ] || exit 0
[ -n "$ONLY_COMPARE" ] || { unpack "$DEST"; set_attributes "$DEST"; }
echo changed
