apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "cubind.name" . }}
  labels: {{- include "cubind.selector" (list $ "server") | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
