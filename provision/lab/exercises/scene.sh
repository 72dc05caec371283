# The files that an exercise may change. $STASH has their copies, and the names of those that were not there.
keep() {
    rm -rf "$STASH"; install -d -m 700 "$STASH" "$STASH/files"; : > "$STASH/absent"
    for path; do
        if [ -f "$path" ]; then (cd /; cp -a --parents "$path" "$STASH/files")
        elif [ ! -e "$path" ]; then echo "$path" >> "$STASH/absent"
        else echo "The folder $path is there already, and \`keep\` can put back only files." >&2; exit 1; fi
    done
}
state_of() { stat -L -c '%a %u %g' "$1" 2> /dev/null && cksum < "$1"; }
put_back() {
    [ -d "$STASH/files" ] || return 0
    (cd "$STASH/files"; find . ! -type d) | cut -c 2- | while read -r path; do
        [ "$(state_of "$STASH/files$path")" != "$(state_of "$path")" ] || continue
        mkdir -p "${path%/*}"; cp -a "$STASH/files$path" "$path"
    done
    while read -r path; do rm -rf -- "$path"; done < "$STASH/absent"
}
