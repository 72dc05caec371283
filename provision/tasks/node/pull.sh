# Pull the image $0 where there is no crictl: CRI-O has no client of its own. This is one gRPC call, whose
# message is the name inside two fields. Each length is written in two bytes.
bytes() { for byte; do printf "\\$(printf %o "$byte")"; done; }
field() { bytes 10 $(($1 % 128 + 128)) $(($1 / 128)); }
size=$((${#0} + 6))
answer=$({ bytes 0 0 0 $((size / 256)) $((size % 256)); field $((size - 3)); field ${#0}; printf %s "$0"; } |
    curl -sS --noproxy "*" --http2-prior-knowledge --unix-socket "$SOCKET" --data-binary @- -D - -o /dev/null \
        -H "content-type: application/grpc" -H "te: trailers" http://localhost/runtime.v1.ImageService/PullImage)
echo "$answer" | grep -q "^grpc-status: 0" || { echo "$0: $(echo "$answer" | grep ^grpc-message)" >&2; exit 1; }
