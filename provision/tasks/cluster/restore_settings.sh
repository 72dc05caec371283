# Make the files and folders of $SETTINGS what $ARCHIVE has, but for those in $KEEP.
cd /
listed() { find "$@" ! -type d 2> /dev/null | sort; }
fingerprint() { listed $RUNTIME_SETTINGS | xargs -r -d '\n' sha256sum 2>&1; }
before=$(fingerprint || true)
saved=$(tar --list --quoting-style=literal --file "$ARCHIVE" | sed 's/^\.//'; printf '%s\n' $KEEP)
listed $SETTINGS | grep -vxF "$saved" | while IFS= read -r path; do back_up "$path"; rm -f "$path"; done
LC_ALL=C tar --compare --file "$ARCHIVE" 2> /dev/null | sed -nE 's/^\.(.*): (Contents differ|Size differs)$/\1/p' |
    while IFS= read -r path; do back_up "$path"; done
tar --extract --keep-directory-symlink --file "$ARCHIVE" $(for path in $KEEP; do echo "--exclude=.$path"; done)
systemctl daemon-reload
runtime_is_stale=
[ "$(fingerprint || true)" = "$before" ] || runtime_is_stale=yes
