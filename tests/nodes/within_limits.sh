#!/bin/sh
# Stands in front of runc. Docker and CRI-O ask for capabilities and OOM scores that a sandbox node does not
# have to give, and have no setting against that as containerd has. This asks for less.
for argument; do
    case $previous in --bundle | -b) file=$argument/config.json ;; --process | -p) file=$argument ;; esac
    previous=$argument
done
withheld='"CAP_(SYS_MODULE|SYS_TIME|SYS_RAWIO|MAC_ADMIN|SYS_RESOURCE)"'
[ ! -f "$file" ] ||
    sed -i -z -E "s/$withheld,//g; s/,\s*$withheld//g; s/(\"oomScoreAdj\": *)-[0-9]+/\1$(cat /proc/self/oom_score_adj)/" "$file"
PATH=/usr/sbin:/usr/bin exec runc "$@"
