mkdir -p /var/cache/provision-downloads; cd /var/cache/provision-downloads
get() { # SITE PATH
    if [ -e "delivered/$2" ]; then mkdir -p "$(dirname "$2")"; mv "delivered/$2" "$2.new"; return; fi
    printf 'url = "%s/%s"\n' "$1" "$2" |
        curl -fsSL --connect-timeout 30 --speed-time 60 --create-dirs -o "$2.new" -K - ||
        { echo "Could not download $2" >&2; return 1; }
}
newest() { get "$1" "$2" && grep -xE 'v[0-9.]+' "$2.new"; }
keep() { # PATH SUMS WHOSE. A file takes its name only once it has been checked.
    sum=$(sha256sum < "$1.new" | cut -c -64)
    echo "$2" | grep -qw "$sum" ||
        { rm "$1.new"; echo "$1 does not have the SHA-256 that $3 gives, so it was not installed. It has $sum." >&2; exit 1; }
    mv "$1.new" "$1"
}
fetch() { [ -e "$2" ] || { get "$1" "$2"; get "$1" "$3"; keep "$2" "$(cat "$3.new")" "$3"; }; } # SITE PATH CHECKSUMS
put() { install -D "$2" "$1.new"; mv -f "$1.new" "$1"; rm "$2"; }
unpack() { # FOLDER STRIP ARCHIVE. Aside first, so that no program is ever there in part.
    rm -rf "$1/.new"; mkdir -p "$1/.new"
    tar -xzf "$3" -C "$1/.new" --strip-components "$2" --no-same-owner
    mv -f "$1"/.new/* "$1"; rm -r "$1/.new" "$3"
}
