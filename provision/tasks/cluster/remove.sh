mount_points() { cut -d ' ' -f 5 /proc/self/mountinfo | sed 's/\\040/ /g; s/\\011/\t/g; s/\\134/\\/g'; }
mounts_below() { mount_points | awk -v path="$1/" 'index($0, path) == 1'; }
# Delete a path, but nothing that is mounted at it or below it.
remove() {
    [ -L "$1" ] || [ -e "$1" ] || return 0
    if [ -L "$1" ] || [ ! -d "$1" ]; then
        mount_points | grep -qxF "$1" || rm -f "$1"
    elif mount_points | grep -qxF "$(readlink -f "$1")"; then
        :
    elif [ -n "$(mounts_below "$(readlink -f "$1")")" ]; then
        for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do remove "$entry"; done
    else
        rm -rf --one-file-system "$1"
    fi
}
