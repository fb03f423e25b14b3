{{- define "cubind.name" -}}
{{- $name := ternary .Release.Name (printf "%s-cubind" .Release.Name) (contains "cubind" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* The labels that select one component. Takes (list $ COMPONENT). */}}
{{- define "cubind.selector" -}}
app.kubernetes.io/name: cubind
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "cubind.authSecret" -}}
{{- .Values.auth.existingSecret | default (printf "%s-auth" (include "cubind.name" .)) -}}
{{- end }}

{{- define "cubind.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (printf "%s-tls" (include "cubind.name" .)) -}}
{{- end }}

{{- define "cubind.hasOwnValkey" -}}
{{- if and .Values.valkey.enabled (not .Values.sharedCache.url) }}true{{ end -}}
{{- end }}

{{- define "cubind.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{- define "cubind.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}
