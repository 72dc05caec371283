# The addresses come on the input and reach curl the same way, since they may hold passwords.
read -r binaries; read -r github
mkdir -p /var/cache/provision-downloads; cd /var/cache/provision-downloads
get() { # SITE PATH
    printf 'url = "%s/%s"\n' "$1" "$2" |
        curl -fsSL --connect-timeout 30 --speed-time 60 --create-dirs -o "$2.new" -K - ||
        { echo "Could not download $2" >&2; return 1; }
}
newest() { get "$binaries" "$1" && grep -xE 'v[0-9.]+' "$1.new"; }
fetch() { # SITE PATH [CHECKSUMS]. A file takes its name only once it has been checked.
    [ ! -e "$2" ] || return 0
    get "$1" "$2"
    if [ -n "$3" ]; then
        get "$1" "$3"
        grep -qw "$(sha256sum < "$2.new" | cut -c -64)" "$3.new" ||
            { rm "$2.new"; echo "$2 does not have the SHA-256 that $3 gives, so it was not installed." >&2; exit 1; }
    fi
    mv "$2.new" "$2"
}
put() { install -D "$2" "$1.new"; mv -f "$1.new" "$1"; rm "$2"; }
unpack() { # FOLDER STRIP ARCHIVE. Aside first, so that no program is ever there in part.
    rm -rf "$1/.new"; mkdir -p "$1/.new"
    tar -xzf "$3" -C "$1/.new" --strip-components "$2" --no-same-owner
    mv -f "$1"/.new/* "$1"; rm -r "$1/.new" "$3"
}
