#!/bin/sh
# Written by `provision doctor --fix`, and run at each boot. Each line at the end lets some of the cluster's traffic
# through, just ahead of the rule that stops it. To take one back, delete its line and reboot.

# TOOL TABLE CHAIN BLOCKING-RULE MATCH... With no blocking rule, it is the chain's policy that drops.
accept_iptables() {
    iptables="$1 -w -t $2" chain=$3 blocking=$4; shift 4
    set -- "$@" -m comment --comment provision -j ACCEPT
    while $iptables -D "$chain" "$@" 2> /dev/null; do :; done
    if [ -z "$blocking" ]; then
        ! $iptables -S "$chain" > /dev/null 2>&1 || $iptables -A "$chain" "$@"
    elif found=$($iptables -S "$chain" 2> /dev/null | sed 1d | grep -m 1 -nxF -- "$blocking"); then
        $iptables -I "$chain" "${found%%:*}" "$@"
    fi
}

# FAMILY TABLE CHAIN BLOCKING-RULE MATCH...
accept_nft() {
    chain="$1 $2 $3" blocking=$4; shift 4
    ours="$* accept comment \"provision\""
    for handle in $(nft_handles "$ours"); do nft delete rule $chain handle "$handle"; done
    if [ -z "$blocking" ]; then
        ! nft list chain $chain > /dev/null 2>&1 || nft add rule $chain "$ours"
    elif handle=$(nft_handles "$blocking" | grep -m 1 .); then
        nft insert rule $chain position "$handle" "$ours"
    fi
}
nft_rules() { nft --handle --stateless --numeric-protocol list chain $chain 2> /dev/null | sed -n 's/^\t\t\(.*\) # handle \([0-9]*\)$/\2 \1/p'; }
nft_handles() { nft_rules | while read -r handle rule; do [ "$rule" != "$1" ] || echo "$handle"; done; }

