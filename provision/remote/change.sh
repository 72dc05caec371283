# Run the change that follows on standard input, so that it outlives its connection and the next run can wait for it.
mark=/run/provision/changes/$$

change() {
    [ -d /run/provision/changes ] || mkdir -p /run/provision/changes || return
    exec 9> "$mark"
    flock 9 && printf '%s %s\n' "$LIMIT" "$SUMMARY" >&9 || return
    # After the mark is made: a run that takes over either sees the mark, or is seen here.
    if [ -n "$RUN" ] && [ -s /run/provision/owner ] && read -r run who < /run/provision/owner && [ "$run" != "$RUN" ]; then
        echo "$OUSTED$who" >&2
        return 1
    fi
    # Without descriptor 9, a daemon that the change starts does not keep the mark locked.
    timeout -k 10 "$LIMIT" sh -c "$READ_AND_RUN" 3>&- 4>&- 5>&- 9>&-
}

# Once nobody listens, the output is dropped, so that no SIGPIPE reaches the change.
relay() { cat || cat > /dev/null; }

exec 5>&1
status=$({ { { change; echo $? >&3; rm -f "$mark"; } 2>&1 >&4 | relay >&2; } 4>&1 | relay >&5; } 3>&1)
exit "${status:-1}"
