"""Places on a node that more than one package needs to know."""

ADMIN_CONF = "/etc/kubernetes/admin.conf"
KUBELET_CONF = "/etc/kubernetes/kubelet.conf"
BOOTSTRAP_CONF = "/etc/kubernetes/bootstrap-kubelet.conf"
KUBELET_CERTIFICATE = "/var/lib/kubelet/pki/kubelet-client-current.pem"
CA_CERTIFICATE = "/etc/kubernetes/pki/ca.crt"
STATIC_PODS = "/etc/kubernetes/manifests"
KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
KUBELET_FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
# For a kubelet from release files. It sorts after a distribution's own drop-ins, which would start its own kubelet.
KUBELET_DROP_IN = "/etc/systemd/system/kubelet.service.d/zz-provision.conf"
CNI_CONFIGS = "/etc/cni/net.d"
RESET_CONFIG = f"{CNI_CONFIGS}/00-00-provision-reset.conflist"  # There only while a reset stops pods.
CNI_PROGRAMS = "/opt/cni/bin"
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
CRIO_CONFIG = "/etc/crio/crio.conf"
CRIO_DROP_IN = f"{CRIO_CONFIG}.d/99-provision.conf"
CRIO_BUNDLE_MARK = "/etc/provision/cri-o-from-release-files"
DOCKER_CONFIG = "/etc/docker/daemon.json"
CRICTL_CONFIG = "/etc/crictl.yaml"
SELINUX_CONFIG = "/etc/selinux/config"
HAPROXY_CONFIG = "/etc/haproxy/haproxy.cfg"
HELM_FOLDER = "/usr/local/lib/provision/helm"  # Apart, so that a helm of the user's own stays as it is.
HELM = f"{HELM_FOLDER}/helm"

PROXY_SETTINGS = "/etc/provision/proxy.env"
INIT_CONFIG = "/etc/provision/kubeadm-init.yaml"
PATCHES = "/etc/provision/patches"
JOIN_CONFIG = "/etc/provision/kubeadm-join.yaml"
APPLIED_OVERRIDES = "/var/lib/provision/overrides.json"
APPLIED_MIRRORS = "/var/lib/provision/mirrors.json"
SAVES = "/var/lib/provision/saves"
UNFINISHED_BUILD = "/var/lib/provision/unfinished.json"
UNFINISHED_RESTORE = "/var/lib/provision/restoring.json"
UNFINISHED_UPGRADE = "/var/lib/provision/upgrading.json"
# In a folder that `kubeadm reset` empties, so that it cannot outlive the attempt that it marks.
UNFINISHED_KUBEADM = "/etc/kubernetes/pki/.provision-unfinished"
BACKUPS = "/var/lib/provision/backups"

DRAINED_LABEL = "provision/drained"  # Tells our cordon from the user's, which is never lifted.

# A kuberc file can change what a command does, such as making `delete` ask first.
KUBECTL = f"env KUBERC=off kubectl --kubeconfig {ADMIN_CONF}"
