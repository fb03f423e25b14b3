{{- $name := include "cubind.name" . }}
{{- $ownValkey := include "cubind.hasOwnValkey" . }}
{{- $sharedCache := ternary (printf "redis://%s-valkey:6379" $name) .Values.sharedCache.url (not (empty $ownValkey)) }}
{{- $isBucket := hasPrefix "s3://" $sharedCache }}
{{- $secrets := dict "auth" (include "cubind.authSecret" .) "tls" (include "cubind.tlsSecret" .) }}
{{- with .Values.tls.clientCaSecret }}{{ $_ := set $secrets "client-ca" . }}{{ end }}
{{- with .Values.sharedCache.caSecret }}{{ $_ := set $secrets "shared-cache-ca" . }}{{ end }}
{{- /* Kubernetes refuses any change to the volume template, so an upgrade keeps the one it finds. */}}
{{- $installed := (lookup "apps/v1" "StatefulSet" .Release.Namespace $name).spec }}
{{- $claim := dict }}
{{- if $installed }}
{{- if ne (empty $installed.volumeClaimTemplates) (not .Values.cache.persistent) }}
{{- fail (printf "cache.persistent cannot change in place; first run: kubectl --namespace %s delete statefulset %s --cascade=orphan" .Release.Namespace $name) }}
{{- end }}
{{- range $installed.volumeClaimTemplates }}{{ $claim = .spec }}{{ end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "cubind.selector" (list $ "server") | nindent 4 }}
spec:
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "cubind.selector" (list $ "server") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cubind.selector" (list $ "server") | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "cubind.podSettings" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "cubind.selector" (list $ "server") | nindent 14 }}
      # The first process is then one that reaps orphans.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ add .Values.jobTimeoutSeconds 30 }}
      containers:
        - name: cubind
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [cubind, serve]
          args:
            - "--listen=tls://{{ .Values.bindAddress }}:{{ .Values.ports.grpc }}"
            - "--http={{ .Values.bindAddress }}:{{ .Values.ports.http }}"
            - --tls-cert=/etc/cubind/tls/tls.crt
            - --tls-key=/etc/cubind/tls/tls.key
            {{- if .Values.tls.clientCaSecret }}
            - --tls-client-ca=/etc/cubind/client-ca/ca.crt
            {{- end }}
            - --token-file=/etc/cubind/auth/token
            - --admin-token-file=/etc/cubind/auth/admin-token
            {{- if .Values.auth.deposits }}
            - --deposit-token-file=/etc/cubind/auth/deposit-token
            {{- end }}
            - --cache-dir=/var/cache/cubind
            - --cache-size={{ mul .Values.cache.volumeGiB 512 }}MiB
            - --workers={{ .Values.workers }}
            - --job-memory={{ .Values.jobMemoryGiB }}GiB
            - --job-timeout={{ int .Values.jobTimeoutSeconds }}s
            {{- with .Values.salt }}
            {{- /* Kubernetes expands $(NAME) in arguments, and reads $$ as $. */}}
            - {{ printf "--salt=%s" . | replace "$" "$$" | toJson }}
            {{- end }}
            {{- if $sharedCache }}
            - {{ printf "--shared-cache=%s" $sharedCache | replace "$" "$$" | toJson }}
            - --shared-cache-secret-file=/etc/cubind/auth/shared-cache-secret
            {{- if or $ownValkey .Values.sharedCache.usePassword }}
            - --shared-cache-password-file=/etc/cubind/auth/valkey-password
            {{- end }}
            {{- if and .Values.sharedCache.caSecret (not $isBucket) }}
            - --shared-cache-ca=/etc/cubind/shared-cache-ca/ca.crt
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            # The volume is this pod's alone, even if its class is a network file system.
            - {name: CUBIND_CACHE_DIR_UNSHARED, value: "1"}
          {{- if $isBucket }}
            {{- with .Values.sharedCache.endpoint }}
            - {name: AWS_ENDPOINT_URL_S3, value: {{ toJson . }}}
            {{- end }}
            {{- with .Values.sharedCache.region }}
            - {name: AWS_REGION, value: {{ toJson . }}}
            {{- end }}
            {{- if .Values.sharedCache.caSecret }}
            - {name: AWS_CA_BUNDLE, value: /etc/cubind/shared-cache-ca/ca.crt}
            {{- end }}
          {{- with .Values.sharedCache.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ toJson . }}}
          {{- end }}
          {{- end }}
          ports:
            - name: grpc
              containerPort: {{ .Values.ports.grpc }}
            - name: http
              containerPort: {{ .Values.ports.http }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            # The pod's address leaves the service's name while it still takes calls.
            preStop:
              exec:
                command: [sleep, "10"]
          resources:
            requests:
              cpu: {{ .Values.workers }}
              memory: {{ add (mul .Values.workers 512) 1024 }}Mi
            # One process out of memory ends the whole container, so the workers' limits add up.
            limits:
              memory: {{ add (mul .Values.workers .Values.jobMemoryGiB) 3 }}Gi
          securityContext: {{- include "cubind.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/cubind}
            - {name: tmp, mountPath: /tmp}
            {{- /* Whole folders, since a subPath would not follow changes of the Secret. */}}
            {{- range $volume, $_ := $secrets }}
            - {name: {{ $volume }}, mountPath: /etc/cubind/{{ $volume }}, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        {{- range $volume, $secret := $secrets }}
        - name: {{ $volume }}
          secret:
            secretName: {{ $secret | quote }}
            defaultMode: 288  # 0440
        {{- end }}
  {{- if not .Values.cache.persistent }}
        - name: cache
          emptyDir:
            sizeLimit: {{ .Values.cache.volumeGiB }}Gi
  {{- else }}
  volumeClaimTemplates:
    - metadata:
        name: cache
      spec:
        accessModes: [ReadWriteOnce]
        {{- with ternary .Values.cache.storageClass $claim.storageClassName (empty $claim) }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ dig "resources" "requests" "storage" (printf "%vGi" .Values.cache.volumeGiB) $claim }}
  {{- end }}
