# What a diagnosis needs beyond host.sh. It changes nothing, and prints no key and no token.
# Its time goes into starting processes, so loops start as few as they can.

shown=$(systemctl show kubelet containerd crio docker cri-docker 2> /dev/null \
    --property=Id,MainPID,FragmentPath,DropInPaths,EnvironmentFiles)
units() {
    printf '%s\n' "$shown" | while read -r line; do
        case $line in
        MainPID=[1-9]*) tr '\0' '\n' < "/proc/${line#*=}/environ" | grep -i '^[a-z]*_proxy=' || true ;;
        *) printf '%s\n' "$line" ;;
        esac
    done
}
fact units units
for unit in $(printf '%s\n' "$shown" | sed -n 's#^FragmentPath=.*/\(.*\)\.service$#\1#p'); do
    fact "journal $unit" journalctl --quiet --unit $unit --output cat --lines 400 --since -10min
done
pod_log() { set -- $(ls -t "$1"/*/*.log); tail -q -n 60 $2 $1 | cut -d ' ' -f 4- | cut -c -2000; }
for pod in $(ls -dtr /var/log/pods/kube-* /var/log/pods/*-system_* 2> /dev/null | uniq); do
    name_and_uid=${pod#*_}
    fact "log ${name_and_uid%%_*}" pod_log "$pod"
done

containerd_settings=$(if_installed containerd config dump 2> /dev/null < /dev/null); dumped=$?
containerd_settings() { printf '%s' "$containerd_settings"; return $dumped; }
fact containerd_settings containerd_settings
containerd_plugins() { [ ! -S /run/containerd/containerd.sock ] || ! has ctr || timeout 8 ctr plugins list; }
fact containerd_plugins containerd_plugins
cri_sockets() {
    for socket in /run/containerd/containerd.sock /run/crio/crio.sock /run/cri-dockerd.sock; do
        [ ! -S $socket ] || ! grep -q "$(readlink -f $socket | sed 's#.*/##')\$" /proc/net/unix || echo $socket
    done
}
fact cri_sockets cri_sockets

named=$(printf '%s\n' "$shown" | sed -n '/^$/q; s/^DropInPaths=//p; s/^EnvironmentFiles=\([^ ]*\).*/\1/p')
flag_files=$([ -z "$named" ] || ls $named 2> /dev/null)
for file in $flag_files; do fact "$file" cat "$file"; done
flags=$(cat $flag_files /dev/null | grep -vE '^ *(#|Exec(StartP|Stop|Reload|Condition))')
unknown_flags() {
    has kubelet || return 0
    # A kubelet that has lasted took its flags, unless its program has been replaced since.
    pid=$(pgrep --older 2 -x kubelet | head -n 1)
    known=$([ "/proc/$pid/exe" -ef "$(command -v kubelet)" ] && tr '\0=' '  ' < "/proc/$pid/cmdline" || kubelet --help)
    for flag in $(echo "$flags" | grep -o -- '--[a-z][a-z0-9_-]*' | sort -u); do
        # Some flags are hidden from the help, so the kubelet itself has the last word.
        case $known in *" $flag "*) continue ;; esac
        ! kubelet "$flag=" --version 2>&1 | grep -q 'unknown flag' || echo "$flag"
    done
}
fact unknown_flags unknown_flags
kubelet_resolvers() {
    file=$({ echo /etc/resolv.conf; sed -n 's/^resolvConf: *//p' /var/lib/kubelet/config.yaml
        echo "$flags" | sed -n 's/.*--resolv-conf[= ]\([^ ]*\).*/\1/p'; } | tr -d "\"'" | tail -n 1)
    [ ! -e "$file" ] || sed -n 's/^nameserver[[:space:]]*//p' "$file"
}
fact kubelet_resolvers kubelet_resolvers

processes() {
    cat /proc/[0-9]*/stat | sed -nE 's/^[0-9]+ \((etcd|kube-[a-z]*|kubelet|containerd|crio|coredns)\) ([^Z]).*/\1 \2/p'
}
fact processes processes
listeners() {
    has ss && ss -Hltnp | sed -nE 's/^\S+ +\S+ +\S+ +\S+:([0-9]+) .*users:\(\("([^"]*)",pid=([0-9]+).*/\1 \3 \2/p' |
        while read -r port pid process; do
            owner=
            while [ -z "$owner" ] && read -r line; do
                case $line in
                0::*kubepods* | *name=systemd*kubepods*) owner=pod ;;
                0::* | *name=systemd*) owner=${line##*/} ;;
                esac
            done < "/proc/$pid/cgroup"
            echo "$port ${owner:--} $process"
        done
}
fact listeners listeners
disks() {
    for path in /var/lib/kubelet /var/lib/containerd /var/lib/containers /var/lib/docker /var/lib/etcd; do
        [ ! -d $path ] || stat -f -c '%n %a %b %S %d %c' $path
    done
}
fact disks disks

certificates
context_in_use() { # A user's file may hold other clusters too.
    if [ "${1#*/.kube/}" = "$1" ] || cmp -s "$1" /etc/kubernetes/admin.conf; then cat "$1"; else
        timeout 10 kubectl --kubeconfig "$1" config view --minify --raw
    fi
}
kubeconfig() {
    context_in_use "$1" |
        sed -nE 's/^ *(server|certificate-authority-data|client-certificate|client-certificate-data): *"?([^"]*)"?/\1=\2/p
            s/^ *token: *"?([a-z0-9]{6})\.[a-z0-9]{16}.*/token_id=\1/p'
}
for file in /etc/kubernetes/*.conf /root/.kube/config "$login_home/.kube/config" $PLUGIN_KUBECONFIGS; do
    [ ! -f "$file" ] || fact "kubeconfig $file" kubeconfig "$file"
done

cni_programs() {
    own=$(containerd_settings | sed -n '/^ *bin_dirs\? *=/p' | grep -o "/[^\"',]*")
    directories=$(printf '%s\n' /opt/cni/bin /usr/lib/cni /usr/libexec/cni $own | sort -u)
    for type in $(cat /etc/cni/net.d/*.conf* /etc/cni/net.d/*.json | grep -o '"type" *: *"[a-z0-9_-]*"' | cut -d '"' -f 4 | sort -u); do
        for directory in $directories; do
            [ ! -x "$directory/$type" ] ||
                echo "$directory/$type" $(CNI_COMMAND=VERSION timeout 5 "$directory/$type" | sed 's/.*supportedVersions//' | grep -o '[0-9]\.[0-9.]*')
        done
    done
}
fact cni_programs cni_programs
cni_config_changed() { stat -c %Z /etc/cni/net.d /etc/cni/net.d/*.conf* | sort | tail -n 1; }
fact cni_config_changed cni_config_changed
managed_links() {
    ! is_active NetworkManager || nmcli -t -f device,state device | grep -v ':unmanaged' | sed 's/:.*/ NetworkManager/'
    ! is_active systemd-networkd ||
        networkctl --no-legend list | while read -r _ link _ _ setup; do
            case $setup in configur* | failed) echo "$link systemd-networkd" ;; esac
        done
}
fact managed_links managed_links
fact nftables if_installed nft --json list ruleset

kernel() {
    # The first process namespace has a fixed number.
    [ "$(readlink /proc/self/ns/pid)" = 'pid:[4026531836]' ] || echo in_container=yes
    echo "seconds_since_boot=$(($(cut -d . -f 1 /proc/uptime) - $(cut -d ' ' -f 22 /proc/1/stat) / 100))"
    echo "machine_id=$(sha256sum < /etc/machine-id | cut -c -12)"
    [ -e /sys/module/vxlan ] || grep -qs /vxlan.ko "/lib/modules/$(uname -r)/modules.builtin" ||
        modprobe -nv vxlan | grep -q '^insmod.*/vxlan' || echo lacks_vxlan=yes
    echo "inotify_used=$(find /proc/[0-9]*/fd -user root -lname anon_inode:inotify | wc -l)"
    echo "inotify_limit=$(cat /proc/sys/fs/inotify/max_user_instances)"
    sed -n 's/^oom_kill /oom_kills=/p' /proc/vmstat
    echo "udp_checksum_errors=$(grep '^Udp: [0-9]' /proc/net/snmp | cut -d ' ' -f 8)"
    for kind in cpu io memory; do sed -n "s/^some.*avg300=\([0-9.]*\).*/pressure_$kind=\1/p" /proc/pressure/$kind; done
    for link in $VXLAN_LINKS; do
        ! ethtool -k $link | grep -q 'tx-checksum-ip-generic: on' || echo "offloading_links=$link"
    done
}
fact kernel kernel
selinux_denials() {
    [ "$(cat /sys/fs/selinux/enforce)" != 1 ] ||
        { tail -n 2000 /var/log/audit/audit.log; journalctl -k -n 2000 -o cat; } | grep 'avc: *denied.*permissive=0' | tail -n 20
}
fact selinux_denials selinux_denials
sysctls_turned_off() {
    grep -HE '^ *-?net[./](ipv4[./](ip_forward|conf[./]all[./]forwarding)|bridge[./]bridge-nf-call-iptables) *= *0' \
        /etc/sysctl.conf /etc/sysctl.d/*.conf
    true
}
fact sysctls_turned_off sysctls_turned_off

etcd_file() {
    file=$(sed -n 's/.*--data-dir=//p' /etc/kubernetes/manifests/etcd.yaml)/member/snap/db
    # Each of the database's first two pages holds this number. One whole page is enough to open it.
    [ ! -s "$file" ] || od -An -v -tx4 -N 131072 "$file" | grep -q ed0cdaed || echo damaged
}
fact etcd_file etcd_file

# The rest waits on the network, so it all runs at once.
answer() {
    if has curl; then
        echo "answer $1 $(curl -sk --noproxy '*' -m 4 -o /dev/null -w '%{http_code} %{time_connect}' "$1")"
    elif has bash; then
        target=$(echo "$1" | cut -d / -f 3)
        timeout 4 bash -c ': < "/dev/tcp/${0%:*}/${0##*:}"' "$target" && echo "answer $1 0 1" || echo "answer $1 0 0"
    fi
}
passes() { ping -n -q -c $2 -i 0.2 -W 1 -M do -s $(($1 - 28)) "$PING_TARGET" > /dev/null; }
pings() { # The largest comes first. If that passes, the rest need no try.
    if passes $1 1; then echo "ping $1 ok"; return; fi
    for size; do { passes $size 3 && echo "ping $size ok" || echo "ping $size lost"; } & done
    wait
}
network() {
    server=$(sed -n 's/^ *server: *//p' /etc/kubernetes/kubelet.conf | tr -d '"')
    name=${server#*://}; name=${name%:*}
    case $name in \[* | "") ;; *[!0-9.]*) { timeout 3 getent hosts "$name" > /dev/null; [ $? != 2 ] || echo "unresolved $name"; } & ;; esac
    case " $URLS " in *" $server/readyz "*) server= ;; esac
    for url in $URLS ${server:+$server/readyz}; do answer "$url" & done
    ! has ping || [ -z "$PING_SIZES" ] || pings $PING_SIZES &
    for file in $PLUGIN_KUBECONFIGS; do
        { [ -e $file ] && timeout 4 kubectl --kubeconfig $file get --raw /api 2>&1 |
            grep -qE 'Unauthorized|must be logged in' && echo token refused; } &
    done
    etcd=/etc/kubernetes/pki/etcd
    [ ! -e $etcd/healthcheck-client.key ] || for question in cluster/member/list maintenance/status; do
        echo "$question $(curl -s --noproxy '*' -m 3 --cacert $etcd/ca.crt -d '{}' --cert $etcd/healthcheck-client.crt \
            --key $etcd/healthcheck-client.key https://127.0.0.1:2379/v3/$question)" &
    done
    wait
}
fact network network
fact clock date +%s.%N
