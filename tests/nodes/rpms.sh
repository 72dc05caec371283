# Repack the mirror's programs as signed RPM repositories in /var/www, laid out like pkgs.k8s.io's and Docker's.
set -e
gpg --batch --passphrase '' --quick-generate-key tests rsa3072 sign never
repack() { # FOLDER NAME VERSION REQUIRES DEB...
    folder=/var/www/$1 name=$2 version=$3 requires=$4; shift 4
    tree=$(mktemp -d -p /var/tmp)
    for deb; do dpkg-deb --extract "$deb" "$tree"; done
    rm -rf "$tree/usr/share"
    case $name in
    kubelet) mv "$tree/etc/default" "$tree/etc/sysconfig" ;;
    kubeadm) sed -i s/default/sysconfig/ "$tree"/usr/lib/systemd/system/*/*.conf ;;
    containerd.io) echo 'disabled_plugins = ["cri"]' > "$tree/etc/containerd/config.toml" ;;
    esac
    printf '%s\n' "Name: $name" "Version: $version" 'Release: 1.1' 'Summary: -' 'License: -' 'AutoReqProv: no' \
        "${requires:+Requires: $requires}" %description %files > /tmp/spec
    (cd "$tree"; find . ! -type d | cut -c 2-) >> /tmp/spec
    sed -i "s|^%files|%install\ncp -al $tree/. %{buildroot}\n&|" /tmp/spec
    rpmbuild --quiet -bb -D "_topdir /var/tmp/rpm" -D "_rpmdir $folder" -D '_binary_payload w1.zstdio' \
        -D '__os_install_post %{nil}' -D '_build_id_links none' /tmp/spec
    rpmsign --addsign -D '_gpg_name tests' -D '__gpg /usr/bin/gpg' "$folder"/*/"$name-$version"-*.rpm
    createrepo_c --quiet "$folder"
    gpg --armor --export > "$folder/repodata/repomd.xml.key"
}
cd "$(mktemp -d -p /var/tmp)"
for minor in $MINORS; do
    url=http://mirror.sandbox.test/core:/stable:/v$minor/deb
    for file in $(curl -fsS "$url/Packages" | sed -n 's/^Filename: //p'); do
        curl -fsS -o package.deb "$url/$file"
        name=$(dpkg-deb --field package.deb Package) version=$(dpkg-deb --field package.deb Version)
        repack "core:/stable:/v$minor/rpm" "$name" "${version%-*}" "$([ "$name" != kubelet ] || echo kubernetes-cni)" package.deb
    done
done
apt-get download containerd runc conntrack bash-completion
repack "linux/centos/9/$(uname -m)/stable" containerd.io 1.7.24 '' containerd_*.deb runc_*.deb
repack baseos conntrack-tools 1.4.8 '' conntrack_*.deb
repack baseos bash-completion 2.16 '' bash-completion_*.deb
gpg --armor --export > /var/www/linux/centos/gpg
