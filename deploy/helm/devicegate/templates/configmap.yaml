apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "devicegate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "devicegate.labels" (list . "gateway") | nindent 4 }}
data: {{- include "devicegate.files" . | nindent 2 }}
