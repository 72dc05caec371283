# The servers behind the nodes' default route. This is the first process of its own namespace: its end is theirs.
set -e
cd "$DIRECTORY"
[ -e ca.crt ] || {
    key='-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 3650'
    openssl req -x509 $key -subj '/CN=provision sandbox' -keyout ca.key -out ca.new -addext keyUsage=keyCertSign
    openssl req -x509 $key -subj /CN=mirror -keyout server.key -out server.crt -CA ca.new -CAkey ca.key \
        -addext basicConstraints=CA:false -addext "subjectAltName=DNS:$(echo $NAMES | sed 's/ /,DNS:/g')"
    mv ca.new ca.crt
}
for name in $NAMES; do echo "host-record=$name,$ADDRESS"; done > dnsmasq.conf
dnsmasq --keep-in-foreground --conf-file=dnsmasq.conf --no-resolv --no-hosts '--local=/#/' --user=root --pid-file= \
    --log-facility=- --bind-interfaces --listen-address="$ADDRESS" &
docker-registry serve registry.yml &
nginx -e stderr -c "$DIRECTORY/nginx.conf" &
wait
