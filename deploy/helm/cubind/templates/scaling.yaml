apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "cubind.name" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "cubind.selector" (list $ "server") | nindent 6 }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "cubind.name" . }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: StatefulSet
    name: {{ include "cubind.name" . }}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  # A replica requests a core for each worker, so this is the share of workers that are busy.
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ .Values.autoscaling.targetCpuPercent }}
{{- end }}
