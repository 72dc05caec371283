# Put the freshest copy of a repository's signing key in $KEYRING. Only a key that $FINGERPRINTS lists gets there.
# The input has the address of the repository's index, then those of the key's copies. They may hold passwords.
export GNUPGHOME; GNUPGHOME=$(mktemp -d); trap 'rm -rf "$GNUPGHOME"' EXIT
GPG='gpg --batch --quiet --no-autostart --ignore-time-conflict'
copy=$GNUPGHOME/copy freshest=$GNUPGHOME/freshest
get() { printf 'url = "%s"\n' "$1" | curl -fsSL --connect-timeout 30 --speed-time 60 --retry 3 -o "$copy" -K -; }
keys_in() { $GPG --show-keys --with-colons "$1" 2> /dev/null | grep -A 1 ^pub | grep ^fpr | cut -d : -f 10; }
is_known() { [ -n "$(keys_in "$1")" ] && ! keys_in "$1" | grep -qvxF "$FINGERPRINTS"; }
take() { $GPG --import "$1" 2> /dev/null || true; }

read -r index; get "$index"
while read -r url; do
    if said=$(get "$url" 2>&1); then
        take "$copy"
        keys_in "$copy" | grep -vxF "$FINGERPRINTS" | sed 's/^/Not trusting the key /'
    elif ! echo "$said" | grep -qE 'error: (40[134]|410)'; then # So a server says that it has no such copy.
        echo "$said" >&2; exit 1
    fi
done
for file in "$KEYRING" $OWN_KEYRINGS; do take "$file"; done

# gpg has merged the copies, and the newest expiry date counts. The older ones stay in: Debian 13's apt needs the one
# that held when the repository was signed.
$GPG --armor --export $FINGERPRINTS > "$freshest"
is_known "$freshest" || : > "$freshest"
mkdir -p "$(dirname "$KEYRING")"
install -m 644 "$freshest" "$KEYRING.new"; mv "$KEYRING.new" "$KEYRING"
