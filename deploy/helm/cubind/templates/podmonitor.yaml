{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "cubind.name" . }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  selector:
    matchLabels: {{- include "cubind.selector" (list $ "server") | nindent 6 }}
  podMetricsEndpoints:
    - port: http
{{- end }}
