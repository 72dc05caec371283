# Everything that is known about a host, in one round trip. It needs only POSIX sh, and changes nothing.

package_manager=$(
    . /etc/os-release
    case " $ID $ID_LIKE " in
    *" debian "* | *" ubuntu "*) has apt-get && has dpkg && echo apt ;;
    *" fedora "* | *" rhel "* | *" centos "*) has dnf && [ ! -e /run/ostree-booted ] && echo dnf ;;
    esac
)
system() {
    . /etc/os-release
    echo "description=${NAME%% GNU*} $VERSION_ID"
    echo "families=$ID $ID_LIKE"
    echo "package_manager=$package_manager"
    echo "hostname=$(uname -n)"
    echo "architecture=$(uname -m)"
    echo "kernel=$(uname -r)"
    echo "cpus=$(nproc)"
    sed -n '/^flags/{s/^[^:]*:/cpu_flags=/p;q}' /proc/cpuinfo
    echo "boot_id=$(cat /proc/sys/kernel/random/boot_id)"
    sed -n 's/^MemTotal: *\([0-9]*\).*/memory_kb=\1/p' /proc/meminfo
    sed -n 's/^CapBnd:[[:space:]]*/capabilities=/p' /proc/1/status
    [ -d /run/systemd/system ] && echo systemd=yes
    [ -e /sys/fs/cgroup/cgroup.controllers ] && echo cgroup_v2=yes
    grep -qw overlay /proc/filesystems && echo overlayfs=yes
    for settings in /etc/containerd/config.toml /etc/provision/proxy.env; do
        [ $settings -nt /run/containerd/containerd.sock ] && echo containerd_is_stale=yes
    done
    grep -qs '^ENABLED=yes' /etc/ufw/ufw.conf && has ufw && echo ufw=yes
    grep -qsx 1 /sys/fs/selinux/enforce && echo selinux_enforces=yes
    echo "login=${SUDO_USER:-root}"
    echo "home=$login_home"
}
fact system system

link_kinds() {
    for kind in bridge veth netkit vxlan geneve wireguard openvswitch dummy ipip ip6tnl tun; do
        ip -o link show type $kind | sed "s/^/$kind /"
    done
}
# Under kernel 6.14 and later, the ip of Ubuntu 24.04 crashes over a VXLAN link's details, or prints broken JSON.
detailed_links=$(ip -json -details address 2> /dev/null) || detailed_links=
case $detailed_links in
'' | *fan-map*) fact links ip -json address; fact link_kinds link_kinds ;;
*) fact links printf %s "$detailed_links" ;;
esac
fact routes ip -json -4 route show table all
resolvers() { cat /etc/resolv.conf /run/systemd/resolve/resolv.conf; true; }
fact resolvers resolvers
sysctls() { grep -Hs . /proc/sys/net/ipv4/ip_forward /proc/sys/net/bridge/bridge-nf-call-ip*tables \
    /proc/sys/kernel/apparmor_restrict_unprivileged_unconfined; true; }
fact sysctls sysctls

swaps() { [ ! -e /proc/swaps ] || tail -n +2 /proc/swaps; }
fact swaps swaps
swap_units() {
    for unit in /run/systemd/generator*/*.swap /etc/systemd/system/*.swap /usr/lib/systemd/system/*.swap \
        /etc/systemd/system/*.wants/zramswap.service /etc/systemd/system/*.wants/zram-config.service \
        /etc/systemd/system/*.wants/dphys-swapfile.service; do
        [ ! -e "$unit" ] || printf '%s %s\n' "${unit##*/}" "$(systemctl is-enabled -- "${unit##*/}")"
    done
}
fact swap_units swap_units
file_systems() {
    holding() { # NAME USUAL-FOLDER [CONFIGURED-FOLDER]
        path=${3:-$2}
        while [ ! -e "$path" ]; do path=${path%/*}; path=${path:-/}; done
        echo "$1 $(stat -f -c '%S %b %a' "$path") $(stat -L -c %m "$path")"
    }
    holding programs /usr/bin
    holding kubelet /var/lib/kubelet
    holding etcd /var/lib/etcd
    holding containerd /var/lib/containerd "$(sed -n "s|^root *= *[\"']\(/[^\"']*\).*|\1|p" /etc/containerd/config.toml)"
    holding cri-o /var/lib/containers/storage "$(sed -n 's|^graphroot *= *"\(/[^"]*\).*|\1|p' /etc/containers/storage.conf)"
    holding docker /var/lib/docker "$(sed -n 's|.*"data-root" *: *"\(/[^"]*\).*|\1|p' /etc/docker/daemon.json)"
}
fact file_systems file_systems

packages() {
    set -- kubeadm kubelet kubectl ca-certificates containerd containerd.io cri-o bash-completion
    case $package_manager in
    apt) dpkg-query --show --showformat '${Package} ${Version} ${Status}\n' "$@"; [ $? -le 1 ] ;;
    dnf) rpm --query --all --queryformat '%{NAME} %{VERSION}-%{RELEASE} installed\n' "$@" ;;
    esac
}
fact packages packages
programs() {
    for program in curl gpg tar pgrep iptables conntrack ethtool ipset nft modprobe runc crictl ctr docker haproxy skopeo; do
        has $program && echo $program
    done
    for program in containerd crio dockerd cri-dockerd kubelet; do
        has $program && echo "$program $(timeout 120 $program --version 2>&1 | grep -m 1 -E '^[^"]*[0-9]+\.[0-9]+\.[0-9]')"
    done
    has kubectl && echo "kubectl $(timeout 120 kubectl version --client 2> /dev/null | head -n 1)"
    [ ! -x /usr/local/lib/provision/helm/helm ] || echo "helm $(timeout 120 /usr/local/lib/provision/helm/helm version --short)"
    [ -z "$kubeadm_version" ] || echo "kubeadm $kubeadm_version"
}
software() { [ -n "$SKIP_SOFTWARE" ] || fact "$@"; }
[ -n "$SKIP_SOFTWARE" ] || kubeadm_version=$(timeout 120 kubeadm version -o short 2> /dev/null) || true
software programs programs
fact services systemctl show --property=Id,LoadState,UnitFileState,ActiveState,SubState,Result,Job containerd crio \
    docker cri-docker kubelet provision-bridge firewalld NetworkManager systemd-resolved bird haproxy
stale_services() {
    stale() { # systemd makes this link when it starts a unit.
        unit=$1; shift
        [ -z "$(find "$@" -newer /run/systemd/units/invocation:$unit.service)" ] || echo $unit
    }
    stale crio /etc/crio/crio.conf.d/*provision* /etc/containers/registries.conf.d/*provision* /etc/provision/proxy.env
    stale docker /etc/docker/daemon.json /etc/provision/proxy.env
    stale cri-docker /etc/systemd/system/cri-docker.service.d/zz-provision.conf
}
fact stale_services stale_services
cni_plugins() { [ ! -d /opt/cni/bin ] || ls /opt/cni/bin; }
fact cni_plugins cni_plugins

images() { ! systemctl --quiet is-active containerd || if_installed ctr --namespace k8s.io images check --quiet; }
software images images
crio_images() { # From its store's index, which needs no crictl.
    has crio || return 0
    root=$(timeout 20 crio status info | sed -n 's/^storage root: //p')
    cat "${root:-/var/lib/containers/storage}"/*-images/images.json | grep -o '"names":\[[^]]*' | cut -d [ -f 2 | tr '",' '  '
}
software crio_images crio_images
ask_docker() { ! is_active docker || if_installed docker "$@"; }
software docker_images ask_docker images --digests --format '{{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}'
software docker ask_docker info --format '{{.CgroupDriver}} {{.LiveRestoreEnabled}} {{.Swarm.LocalNodeState}}'
cri_docker_unit() {
    ! has cri-dockerd || for file in $(systemctl show --property=FragmentPath,DropInPaths --value cri-docker); do
        case $file in */zz-provision.conf) ;; *) cat "$file"; echo ;; esac
    done
}
software cri_docker_unit cri_docker_unit
kubeadm_images() { [ -z "$kubeadm_version" ] || timeout 120 kubeadm config images list --kubernetes-version "$kubeadm_version"; }
software kubeadm_images kubeadm_images

kubelet_certificate() {
    file=/var/lib/kubelet/pki/kubelet-client-current.pem
    [ ! -e $file ] || sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' $file
}
fact kubelet_certificate kubelet_certificate
admin() {
    [ -e /etc/kubernetes/admin.conf ] || return 0
    sed -n 's/^ *server: //p' /etc/kubernetes/admin.conf | head -n 1
    for kubeconfig in /root/.kube/config "$login_home/.kube/config"; do
        sed -n 's/^ *client-certificate-data: //p' /etc/kubernetes/admin.conf | grep -qFf - "$kubeconfig" && echo "$kubeconfig"
    done
    true
}
fact admin admin
cluster_name() { [ ! -e /etc/kubernetes/admin.conf ] || sed -n 's/^ *cluster: *\(..*\)/\1/p' /etc/kubernetes/admin.conf; }
fact cluster_name cluster_name
cluster_state() {
    [ -z "$(find /etc/kubernetes/*.conf /etc/kubernetes/pki /etc/kubernetes/manifests -type f ! -name '.*')" ] || echo files
    for data in /var/lib/etcd $(sed -n 's/.*--data-dir=//p' /etc/kubernetes/manifests/etcd.yaml); do
        [ ! -d "$data/member" ] || echo etcd
    done
    # kubeadm init points the kubelet at its rotating certificate as one of its last steps.
    ! grep -q kubelet-client-current /etc/kubernetes/kubelet.conf || echo finished
    [ ! -e /etc/kubernetes/pki/.provision-unfinished ] || echo interrupted
}
fact cluster_state cluster_state
other_kubernetes() {
    for unit in k3s k3s-agent rke2-server rke2-agent k0scontroller k0sworker snap.microk8s.daemon-kubelite; do
        if [ -L /etc/systemd/system/multi-user.target.wants/$unit.service ] ||
            [ -L /run/systemd/units/invocation:$unit.service ]; then echo $unit.service; fi
    done
    for data in /var/lib/rancher/k3s /var/lib/rancher/rke2 /var/lib/k0s; do
        [ ! -d $data ] || mountpoint -q $data || echo $data
    done
}
fact other_kubernetes other_kubernetes
rootless() { # Its user, and a process in its namespaces. Rootless Docker has those too, but no kubelet.conf of its own.
    ! is_active kubelet || return 0
    for pid in $(pgrep -P "$(pgrep -d , -x rootlesskit)"); do
        owner=$(stat -L -c %U /proc/$pid/root/etc/kubernetes/kubelet.conf)
        [ "$(readlink /proc/$pid/ns/user)" = "$(readlink /proc/self/ns/user)" ] || [ "$owner" = root ] ||
            [ "$owner" != "$(ps -o user:64= -p $pid)" ] || { echo "$owner $pid"; return 0; }
    done
    # podsec keeps the files in the host's own folder, where they show while it is stopped too.
    stat -c %U /etc/kubernetes/kubelet.conf | grep -x u7s-admin || true
}
fact rootless rootless

for program in iptables-nft iptables-legacy ip6tables-nft ip6tables-legacy; do
    # Asking the legacy back end would load it, where nothing has used it.
    case $program in *legacy) [ -e "/proc/net/$(echo $program | sed 's/tables-.*//')_tables_names" ] || continue ;; esac
    ! has $program-save || fact $program $program-save
done
fact nft_tables if_installed nft list tables
fact ipsets if_installed ipset list -name
fact ip_rules ip -json -4 rule
idle_namespaces() {
    for file in /run/netns/cni-*; do
        [ ! -e "$file" ] || [ -n "$(ip netns pids "${file##*/}")" ] || echo "${file##*/}"
    done
}
fact idle_namespaces idle_namespaces
fact mounts cut -d ' ' -f 5 /proc/self/mountinfo
paths() { for path in $STATE_PATHS; do [ ! -e "$path" ] || echo "$path"; done; }
fact paths paths

mirror_directory=$(sed -n "s/^ *config_path *= *[\"']\([^:\"']*\).*/\1/p" /etc/containerd/config.toml 2> /dev/null | grep -m 1 .)
apt_sources() { grep -rhsv '^ *#' /etc/apt/sources.list /etc/apt/sources.list.d --include '*.list' --include '*.sources' \
    --exclude kubernetes.list --exclude cri-o.list | grep -oE '[^ @]*/(core|cri-o):/stable:/v[0-9.]*/deb'; true; }
fact apt_sources apt_sources

for file in "${mirror_directory:-/etc/containerd/certs.d}"/*/hosts.toml /etc/cloud/templates/hosts.debian.tmpl \
    /etc/cloud/templates/hosts.redhat.tmpl /etc/selinux/config /etc/sysconfig/kubelet /etc/docker/daemon.json \
    /etc/crio/crio.conf /etc/crio/crio.conf.d/* /var/lib/kubelet/instance-config.yaml \
    /etc/hosts /etc/fstab /etc/crictl.yaml /etc/containerd/config.toml /etc/kubernetes/pki/ca.crt \
    /etc/kubernetes/manifests/*.yaml /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env \
    /etc/default/kubelet /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json \
    /etc/cni/net.d/*.cilium_bak $STATE_FILES /var/lib/provision/*.json \
    /var/lib/provision/saves/*/save.json /etc/provision/kubeadm-init.yaml /etc/haproxy/haproxy.cfg \
    /etc/apt/sources.list.d/kubernetes.list /etc/apt/sources.list.d/cri-o.list /etc/yum.repos.d/kubernetes.repo \
    /etc/yum.repos.d/cri-o.repo /etc/yum.repos.d/provision-docker.repo; do
    [ ! -f "$file" ] || fact "$file" cat "$file"
done
digests() {
    for file in /etc/*/*provision* /etc/provision/* /etc/apt/*/*provision* \
        /etc/containers/registries.conf.d/*provision* /etc/systemd/system/kubelet.service \
        /etc/firewalld/*/provision* /etc/NetworkManager/conf.d/provision* \
        /etc/systemd/system/provision* /etc/systemd/system/*.d/*provision* /usr/local/sbin/provision* \
        /etc/cni/net.d/* /etc/kubernetes/*.conf; do
        [ ! -f "$file" ] || printf '%s\0' "$file"
    done | xargs -0 -r sha256sum
}
fact digests digests
fact clock date +%s.%N
