# Put back each file of which a copy has been made since the list $COPIES was. Copies of objects are files too.
cd "$BACKUPS" 2> /dev/null || exit 0
# A copy keeps its inode when a later one gives it a number. Of several, the lowest number is the earliest.
find . -type f -printf '%i %p\n' | awk 'NR == FNR { old[$1]; next } !($1 in old)' "$COPIES" - | cut -d ' ' -f 2- |
    sed -E 's/^(.*)\.~([0-9]+)~$/\2 \1/; t; s/^/999999999 /' | sort -n | awk '!seen[substr($0, length($1) + 1)]++' |
    while read -r number copy; do
        path=${copy#.}; [ $number = 999999999 ] || copy=$copy.~$number~
        case $path in
        /run/provision/objects/*)
            object=$(grep -vE '^  (resourceVersion|uid):' "$copy")
            printf '%s\n' "$object" | $KUBECTL replace -f - || printf '%s\n' "$object" | $KUBECTL create -f - ;;
        /run/provision/made/*) $KUBECTL delete --ignore-not-found -f "$copy" ;;
        *)
            # The kubelet would take a temporary file for a static pod, unless its name starts with a dot.
            target=$(readlink -m "$path"); new=${target%/*}/.provision-new
            if cmp -s "$copy" "$target"; then continue; elif mountpoint -q "$target"; then cat "$copy" > "$target"
            else mkdir -p "${target%/*}"; cp -p "$copy" "$new"; mv -f "$new" "$target"; fi ;;
        esac
    done
