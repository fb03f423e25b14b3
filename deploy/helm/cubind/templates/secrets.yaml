{{- $name := include "cubind.name" . }}
{{- $namespace := .Release.Namespace }}
{{- /* What a client needs, apart from the server's key and the administrator's token. */}}
{{- $client := dict }}

{{- if not .Values.auth.existingSecret }}
{{- $data := (lookup "v1" "Secret" $namespace (include "cubind.authSecret" .)).data | default dict }}
{{- range list "token" "admin-token" "deposit-token" "shared-cache-secret" "valkey-password" }}
{{- $_ := set $data . (get $data . | default (randAlphaNum 48 | b64enc)) }}
{{- end }}
{{- /* During a rotation the file has two tokens, the new one first. */}}
{{- $_ := set $client "token" (get $data "token" | b64dec | trim | splitList "\n" | first | b64enc) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "cubind.authSecret" . }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if not .Values.tls.existingSecret }}
{{- $data := (lookup "v1" "Secret" $namespace (include "cubind.tlsSecret" .)).data }}
{{- if not $data }}
{{- $host := printf "%s.%s" $name $namespace }}
{{- $hosts := list $name $host (printf "%s.svc" $host) (printf "%s.svc.cluster.local" $host) "localhost" }}
{{- $authority := genCA "cubind authority" 3650 }}
{{- $own := genSignedCert $name nil $hosts 3650 $authority }}
{{- $data = dict "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) "ca.crt" (b64enc $authority.Cert) }}
{{- end }}
{{- $_ := set $client "ca.crt" (get $data "ca.crt") }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "cubind.tlsSecret" . }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if $client }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-client
data: {{- toYaml $client | nindent 2 }}
{{- end }}
