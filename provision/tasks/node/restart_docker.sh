# Restart Docker and keep its containers: a reload turns live-restore on, and what stops anyway is started again.
systemctl daemon-reload
systemctl enable docker
running=
if systemctl --quiet is-active docker; then
    running=$(docker ps --format '{{.ID}} {{.Label "io.kubernetes.docker.type"}}' | awk 'NF == 1')
    if grep -qs '"live-restore": *true' /etc/docker/daemon.json && systemctl reload docker; then
        timeout 10 sh -c 'until docker info --format {{.LiveRestoreEnabled}} | grep -q true; do sleep 0.2; done' || true
    fi
fi
systemctl reset-failed docker
systemctl restart docker
[ -z "$running" ] || docker start $running
