# The files that an exercise may change. $STASH has their copies, and the names of those that were not there.
keep() {
    rm -rf "$STASH"; install -d -m 700 "$STASH" "$STASH/files"; : > "$STASH/absent"
    for path; do
        if [ -f "$path" ]; then (cd /; cp -a --parents "$path" "$STASH/files")
        elif [ ! -e "$path" ]; then echo "$path" >> "$STASH/absent"; fi
    done
}
put_back() {
    [ -d "$STASH/files" ] || return 0
    (cd "$STASH/files"; find . ! -type d) | cut -c 2- | while read -r path; do
        cmp -s "$STASH/files$path" "$path" || (cd "$STASH/files"; mkdir -p "${path%/*}"; cp -a ".$path" "$path")
    done
    while read -r path; do rm -rf -- "$path"; done < "$STASH/absent"
}
