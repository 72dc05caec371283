# All that the plays can have changed, but for what differs between any two machines.
cd /
find srv/plays home/lab/mine home/student home/visitor opt mnt etc/sysctl.d/l*.conf \
    etc/apt/sources.list.d -printf '%p %y %m %u %g %l\n' -type f -exec sha256sum {} \; 2> /dev/null | sort
for name in student robot visitor stray newcomer; do
    id $name; getent passwd $name; getent shadow $name | cut -d : -f 2
done 2> /dev/null
dpkg-query --show --showformat '${db:Status-Abbrev} ${Package} ${Version}\n' curl unzip tree ethtool 2> /dev/null | grep -v ^un
for unit in lesson idle fstrim; do echo $unit $(systemctl is-active $unit) $(systemctl is-enabled $unit); done
sysctl net.ipv4.ip_forward net.ipv4.ip_default_ttl net.ipv4.tcp_ecn
grep -v '^#' etc/fstab; findmnt --noheadings --output TARGET,FSTYPE,SIZE /mnt/scratch
true
