- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        install -d -m 777 /opt/exercise-logs
        kubectl -n {{ namespace }} create configmap program --from-literal first=$(shuf -i 10000-80000 -n 1) --from-literal run='
            for turn in $(seq 200); do
                [ $turn = 77 ] && [ $1 = "$2" ] && level=ERROR || level=INFO
                echo "$level order=$((first + $3 + turn * 3))"
            done
            exec sleep 999999'
        container() {
            echo "{name: $1, image: '{{ image }}', envFrom: [{configMapRef: {name: program}}],"
            echo "     command: [sh, -c, 'eval \"\$run\"', sh, $1, {{ loud }}, '$2']}"
        }
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: v1
        kind: Pod
        metadata: {name: pipeline}
        spec:
          containers:
            - $(container intake 0)
            - $(container payment 1000)
            - $(container dispatch 2000)
        END
        kubectl -n {{ namespace }} wait pod pipeline --for condition=Ready --timeout 3m
