# One node's "hardware": its disk, its two cards and its NAT router. It runs in the switch's network namespace and
# in a mount namespace of its own, so all that it makes goes away with it.
set -e
cd "$DIRECTORY"
mount -t overlay overlay -o "lowerdir=$BASE,upperdir=disk,workdir=work" root
mount -t tmpfs tmpfs /run/netns

# Like VirtualBox's NAT: every node is 10.0.2.15 behind a router of its own. This router reaches only the mirror.
ip netns add router
ip link del "wan$NUMBER" 2> /dev/null || true
ip link add "wan$NUMBER" master outside up type veth peer name wan address "02:00:00:00:02:$HEX" netns router
ip -n router address add "$WAN_ADDRESS" dev wan
ip -n router link set wan up
nsenter --net=/run/netns/router sh -c 'echo 1 > /proc/sys/net/ipv4/ip_forward'
nsenter --net=/run/netns/router chroot "$TOOLBOX" /usr/sbin/nft "
table ip router {
    chain resolver { type nat hook prerouting priority dstnat; ip daddr 10.0.2.3 dnat to $MIRROR; }
    chain outbound { type nat hook postrouting priority srcnat; oifname wan masquerade; }
}"

while :; do
    # A fresh network namespace at each boot: routes, rules and sysctls must not outlive a reboot.
    ip netns add node
    ip link del "lab$NUMBER" 2> /dev/null || true
    ip -n router link add lan up type veth peer name eth0 address "02:00:00:00:00:$HEX" netns node
    ip -n router address add 10.0.2.2/24 dev lan
    ip -n router address add 10.0.2.3/24 dev lan
    ip link add "lab$NUMBER" master lab up type veth peer name eth1 address "02:00:00:00:01:$HEX" netns node

    status=0
    runc --root runc delete --force node 2> /dev/null || true
    runc --root runc run node || status=$?

    ip -n router link del lan || true
    ip link del "lab$NUMBER" || true
    ip netns del node
    [ $status = 129 ] || break # The kernel reports a reboot of a container as SIGHUP.
done
