{{- if include "cubind.hasOwnValkey" . }}
{{- $name := printf "%s-valkey" (include "cubind.name" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: 1
  # Two at once would each hand out the same lease.
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "cubind.selector" (list $ "valkey") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cubind.selector" (list $ "valkey") | nindent 8 }}
    spec:
      {{- include "cubind.podSettings" . | nindent 6 }}
      containers:
        - name: valkey
          image: {{ .Values.valkey.image | quote }}
          command: [sh, -c]
          args:
            - >-
              exec valkey-server --port 6379 --save ''
              --maxmemory {{ .Values.valkey.memoryGiB }}gb --maxmemory-policy allkeys-lru
              --requirepass "$$(cat /etc/cubind/auth/valkey-password)"
          ports:
            - containerPort: 6379
          readinessProbe:
            tcpSocket: {port: 6379}
          resources:
            requests:
              cpu: 100m
              memory: {{ .Values.valkey.memoryGiB }}Gi
            limits:
              memory: {{ mul .Values.valkey.memoryGiB 1536 }}Mi
          securityContext: {{- include "cubind.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: auth, mountPath: /etc/cubind/auth, readOnly: true}
      volumes:
        # Not the secret that signs results: with it, Valkey could plant a kernel.
        - name: auth
          secret:
            secretName: {{ include "cubind.authSecret" . | quote }}
            items:
              - {key: valkey-password, path: valkey-password}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {{- include "cubind.selector" (list $ "valkey") | nindent 4 }}
  ports:
    - port: 6379
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
spec:
  podSelector:
    matchLabels: {{- include "cubind.selector" (list $ "valkey") | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "cubind.selector" (list $ "server") | nindent 14 }}
{{- end }}
