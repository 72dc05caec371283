# Hold this host for one run, for as long as lines keep coming on standard input. Prints "taken", or who has it.
set -e
mkdir -p /run/provision/changes
cd /run/provision
exec 8>> gate 9>> held
flock 8
run= who= beat=
[ ! -s owner ] || read -r run who < owner
# A run that comes back after losing its connection must not carry on where another has been meanwhile.
if [ "${run:-$RUN}" != "$RUN" ] && { [ -n "$AGAIN" ] || ! flock -n 9; }; then
    read -r beat < beat || true
    echo "held ${beat:-0} $who"
    exit
fi
flock -s 9
printf '%s %s\n' "$RUN" "$WHO" > owner.new
mv owner.new owner
echo 0 > beat
exec 8>&-
set -- changes/*
[ -e "$1" ] && echo "taken busy" || echo "taken idle"

# Several lines to a process, which is cheaper. The file is never empty, for whoever reads it just now.
copy='for _ in $(seq $0); do read -r beat || exit; echo "$beat" 1<> beat || true; done'
status=0
while [ $status = 0 ]; do
    timeout "$LEASE" sh -c "$copy" $((LEASE / 6 + 1)) 9>&- || status=$?
done
[ $status = 124 ] || exit 0

# The other end has vanished. End this connection, or a change that reads or writes on it would wait for hours.
pid=$$
while [ "$pid" -gt 1 ]; do
    case $(cat "/proc/$pid/comm") in sshd*) kill "$pid"; exit ;; esac
    pid=$(sed -n 's/^PPid:[[:space:]]*//p' "/proc/$pid/status")
done
