# Headless: its name gives the address of every ready replica, and clients balance over them.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "cubind.name" . }}
  labels: {{- include "cubind.selector" (list $ "server") | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "cubind.selector" (list $ "server") | nindent 4 }}
  ports:
    - name: grpc
      port: {{ .Values.ports.grpc }}
    - name: http
      port: {{ .Values.ports.http }}
