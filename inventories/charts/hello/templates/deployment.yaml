apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      containers:
        - name: web
          image: {{ .Values.image | quote }}
          env:
            - name: GREETING
              value: {{ .Values.greeting | quote }}
          command:
            - sh
            - -c
            - |
              trap 'exit 0' TERM
              mkdir -p /www
              printf '%s\n' "$GREETING" > /www/index.html
              date >> /data/starts.txt
              ln -sf /data/starts.txt /www/starts.txt
              httpd -f -p 8080 -h /www & wait
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 2
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          {{- if .Values.storage }}
          persistentVolumeClaim:
            claimName: {{ .Release.Name }}
          {{- else }}
          emptyDir: {}
          {{- end }}
