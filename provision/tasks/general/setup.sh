# What the ansible_* facts are made from. Each line that starts with @@ begins a part.
set +e
part() { name=$1; shift; printf '\n@@%s\n' "$name"; "$@" 2> /dev/null; }
part os cat /etc/os-release
part debian cat /etc/debian_version
part uname uname -s -n -r -m
part fqdn timeout 5 hostname --fqdn
part cpus grep -c ^processor /proc/cpuinfo
part memory cat /proc/meminfo
part addresses ip -json address
part route ip -json -4 route get 8.8.8.8 # Asks the kernel's table; nothing is sent.
part user getent passwd "$(id -u)"
part manager sh -c 'command -v dnf || command -v apt-get'
part init cat /proc/1/comm
part time date '+%s %z'
part environment sh -c 'env -0 | base64'
true
