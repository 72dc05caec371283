# Each fact is a section: its output, then a line with the boundary, the section's name and its exit status.
set +e
fact() {
    name=$1; shift
    case " ${ONLY:-$name} " in *" $name "*) ;; *) [ "${name#/}" != "$name" ] || return 0 ;; esac # Files are always read.
    ("$@") 2> /dev/null < /dev/null
    printf '\n%s %s %s\n' "$BOUNDARY" $? "$name"
}
has() { command -v "$1" > /dev/null; }
is_active() { [ -L "/run/systemd/units/invocation:$1.service" ] && systemctl --quiet is-active "$1"; }
if_installed() { ! has "$1" || timeout 20 "$@"; }
login_home=$(getent passwd "${SUDO_USER:-root}" | cut -d: -f6)
certificates() {
    for file in /etc/kubernetes/pki/*.crt /etc/kubernetes/pki/etcd/*.crt /var/lib/kubelet/pki/kubelet-client-current.pem; do
        [ ! -e "$file" ] || fact "certificate $file" sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$file"
    done
}
