apiVersion: apps/v1
kind: Deployment
metadata: {name: site}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: site}}
  template:
    metadata: {labels: {app: site}}
    spec:
      containers:
        - name: site
          image: {{ .Values.image }}
          env:
            - name: PAGE
              value: {{ .Values.page | quote }}
          command: [sh, -c, 'echo "$PAGE" > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait']
