# What is wrong with the kubeconfigs that kubeadm made. It changes nothing, and prints no key.

decodes() { # BASE64, and the openssl command that reads it
    [ $((${#1} % 4)) = 0 ] && pem=$(printf %s "$1" | base64 -d) || return 1
    ! has openssl || printf '%s\n' "$pem" | openssl $2 -noout
}
# Prints a kubeconfig's keys, with only the values that are no secret. Of a certificate or a key, whether it can be read.
outline() {
    cd "${1%/*}"
    tr -d "\r\"'" < "$1" | sed -nE 's/[[:space:]]+(#.*)?$//; s/^([ -]*[A-Za-z-]+):( +|$)/\1:/p' | while IFS=: read -r start value || [ -n "$start" ]; do
        case ${start##* }:$value in
        "${start##* }":) ;;
        *:[\|\>]*) value=hidden ;;
        client-key-data:*) decodes "$value" 'pkey -passin pass:' && value=readable || value=unreadable ;;
        client-certificate-data:* | certificate-authority-data:*) decodes "$value" x509 && value=readable || value=unreadable ;;
        client-key:* | client-certificate:* | certificate-authority:*) [ -s "$value" ] && value=readable || value=unreadable ;;
        *:*[!A-Za-z0-9@:._/-]*) value=hidden ;;
        apiVersion:* | kind:* | name:* | current-context:* | cluster:* | user:*) ;;
        *) value=hidden ;;
        esac
        echo "$start:${value:+ \"$value\"}"
    done
}
verdict() { # Prints why a kubeconfig cannot work.
    if [ ! -s $1 ]; then echo "is missing or empty"
    elif ! has kubectl; then return 0
    elif ! kubectl --kubeconfig $1 config view --minify > /dev/null; then echo "does not parse, or lacks the context that it names"
    else
        case $(timeout 5 kubectl --kubeconfig $1 get --raw /api 2>&1 > /dev/null) in
        *'private key does not match'* | *'PEM data'* | *'key-data'*) echo "holds a certificate or a key that is damaged" ;;
        *Unauthorized* | *'must be logged in'* | *Username:*) echo "$REFUSED" ;;
        esac
    fi
}
for file in $KUBECONFIGS; do
    fact "kubeconfig $file" verdict $file
    fact "outline $file" outline $file
done
