# Install what the sandbox and the tests need on this computer, or say what to do instead.
set -e
python=$1 goal=${2:-demo}

if [ "$(uname -s)" != Linux ] || [ "$(id -u)" != 0 ]; then
    echo "make $goal runs real nodes on this computer, which needs Linux and root." >&2
    if [ "$(uname -s)" = Linux ]; then echo "  Run: sudo make $goal" >&2; else echo "  Run it in a Linux VM." >&2; fi
    if [ "$goal" = test ]; then
        echo "  Or run the tests that need no nodes: make test-unit" >&2
    else
        echo "  Or use machines of your own: pip install . && provision up inventory.yml (see README.md)" >&2
    fi
    exit 2
fi

missing=
for pair in runc:runc mmdebstrap:mmdebstrap ip:iproute2 ssh-agent:openssh-client git:git rsync:rsync; do
    command -v "${pair%:*}" > /dev/null || missing="$missing ${pair#*:}"
done
if echo "$*" | grep -qw test-vm; then
    command -v qemu-system-x86_64 > /dev/null || missing="$missing qemu-system-x86"
    command -v mke2fs > /dev/null || missing="$missing e2fsprogs"
fi
if echo "$*" | grep -qw test-vagrant; then
    # libvirt-daemon brings no service and no network. The test runs it in namespaces of its own.
    for package in vagrant-libvirt libvirt-daemon libvirt-daemon-driver-qemu qemu-system-x86 qemu-utils dnsmasq-base \
        iptables e2fsprogs fdisk; do
        dpkg-query --show --showformat '${Status}' $package 2> /dev/null | grep -q ' installed' || missing="$missing $package"
    done
fi
if [ "$goal" != demo ]; then
    for program in gpg gpg-agent openssl; do command -v $program > /dev/null || missing="$missing $program"; done
fi
[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] || missing="$missing debian-archive-keyring"
"$python" -c 'import ensurepip' 2> /dev/null || missing="$missing python3-venv"
# The Vagrant tests are written for the Vagrant and the Docker of Debian 12. They unpack Docker, which needs this library.
if [ "$goal" != demo ] && grep -qx VERSION_CODENAME=bookworm /etc/os-release; then
    command -v vagrant > /dev/null || missing="$missing vagrant"
    ldconfig -p | grep -q libdevmapper.so || missing="$missing libdevmapper1.02.1"
fi

if [ -n "$missing" ]; then
    command -v apt-get > /dev/null || { echo "Install these, then run make again:$missing" >&2; exit 2; }
    echo "Installing:$missing"
    apt-get update -qq || true # A dead repository elsewhere need not stop us.
    DEBIAN_FRONTEND=noninteractive apt-get install --yes -qq --no-install-recommends $missing
fi

if [ ! -e /proc/sys/net/bridge ]; then
    echo "Loading the kernel module br_netfilter, which nodes need and cannot load themselves."
    modprobe br_netfilter
fi
