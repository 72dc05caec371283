# Traefik, for Ingresses and for the Gateway API. ingress.py sets the image, and what depends on the cluster.
apiVersion: v1
kind: Namespace
metadata: {name: traefik-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik, namespace: traefik-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: provision-traefik}
rules:
  - apiGroups: [""]
    resources: [configmaps, namespaces, nodes, secrets, services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses, ingresses]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io, gateway.networking.k8s.io]
    resources: ["*/status"]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: provision-traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: provision-traefik}
subjects: [{kind: ServiceAccount, name: traefik, namespace: traefik-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, namespace: traefik-system}
spec:
  selector: {matchLabels: {provision-addon: ingress}}
  template:
    metadata: {labels: {provision-addon: ingress, app.kubernetes.io/name: traefik}}
    spec:
      serviceAccountName: traefik
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
        # A Gateway's listener has to name the port that Traefik itself opens, and people write 80 there.
        sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "0"}]
      containers:
        - name: traefik
          args:
            - --entrypoints.web.address=:80
            - --entrypoints.websecure.address=:443
            - --entrypoints.websecure.http.tls=true
            - --entrypoints.traefik.address=:8080
            - --ping=true
            - --global.checknewversion=false
            - --providers.kubernetesingress.allowemptyservices=true    # 503, where 404 would blame the route.
          ports: [{name: web, containerPort: 80}, {name: websecure, containerPort: 443}]
          readinessProbe: {httpGet: {path: /ping, port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
          resources: {requests: {cpu: 20m, memory: 64Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: traefik, namespace: traefik-system}
spec:
  type: NodePort
  selector: {provision-addon: ingress}
  ports:    # Fixed, so that an address outlives a rebuild. Courses give 30080 to Services of their own.
    - {name: web, port: 80, targetPort: web, nodePort: 32080}
    - {name: websecure, port: 443, targetPort: websecure, nodePort: 32443}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: traefik}
spec: {controller: traefik.io/ingress-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: traefik}
spec: {controllerName: traefik.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: traefik, namespace: traefik-system}
spec:
  gatewayClassName: traefik
  listeners: [{name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}]
