# What a comparison needs of a host, beyond its facts. It changes nothing, and prints no key.

for unit in kubelet containerd; do
    unit_files=$(systemctl show --value --property=FragmentPath,DropInPaths $unit)
    for file in $unit_files; do fact "$unit $file" cat "$file"; done
    PATHS="$PATHS
$(sed -n 's|^ *ExecStart *= *\(/[^ ]*\).*|\1|p' $unit_files /dev/null)"
    fact "program $unit" command -v $unit
done
missing() { printf '%s\n' "$PATHS" | while read -r path; do [ -z "$path" ] || [ -e "$path" ] || echo "$path"; done; }
fact missing missing
fact kubelet_start systemctl show --property=ExecStart,Environment kubelet
servers() { # Prints a URL, and why it cannot work.
    for url in $SERVERS; do
        curl --silent --noproxy '*' --max-time 3 --output /dev/null "$url"
        case $? in 6) echo "$url does not resolve" ;; 7) echo "$url has no listener" ;; esac
    done
}
fact servers servers
etcd_data() { # A restore by hand leaves the old data where it was. The deeper patterns keep out of /proc and /sys.
    manifests=/etc/kubernetes/manifests
    [ -n "$IS_CONTROL_PLANE" ] && ! { [ -s $manifests/etcd.yaml ] && [ -s $manifests/kube-apiserver.yaml ]; } || return 0
    db=$(ls -t /*/member/snap/db /*/*/member/snap/db /[!ps]*/*/*/member/snap/db /[!ps]*/*/*/*/member/snap/db | head -n 1)
    [ -z "$db" ] || echo "${db%/member/snap/db}"
    ! grep -qa k8s:enc: "$db" || echo encrypted
}
fact etcd_data etcd_data
fact containerd_defaults if_installed containerd config default

# Each of these prints a file, and why it cannot work.
has_key() { # FILE, KEY, and the command that prints the file's public key
    [ -s "$1" ] || { echo "$1 is missing or empty"; return 1; }
    [ -s "$2" ] || { echo "$2 is missing or empty"; return 1; }
    public=$($3 -in "$1") || { echo "$1 is damaged"; return 1; }
    [ "$public" = "$(openssl pkey -pubout -passin pass: -in "$2")" ] || { echo "$1 does not match ${2##*/}"; return 1; }
}
signed_by() { # CA NAME...
    ca=$pki/$1; shift
    # A CA's key may be kept elsewhere.
    [ ! -e $ca.key ] || has_key $ca.crt $ca.key 'openssl x509 -noout -pubkey' || return 0
    for name; do
        ! has_key $pki/$name.crt $pki/$name.key 'openssl x509 -noout -pubkey' ||
            openssl verify -partial_chain -no_check_time -CAfile $ca.crt $pki/$name.crt > /dev/null ||
            echo "$pki/$name.crt is not signed by $ca.crt"
    done
}
certificates() {
    pki=/etc/kubernetes/pki
    [ -n "$IS_CONTROL_PLANE" ] && has openssl || return 0
    signed_by ca apiserver apiserver-kubelet-client
    signed_by front-proxy-ca front-proxy-client
    [ ! -e $pki/etcd/ca.key ] || signed_by etcd/ca apiserver-etcd-client etcd/server etcd/peer
    has_key $pki/sa.pub $pki/sa.key 'openssl pkey -pubin' || true
}
fact certificates certificates
