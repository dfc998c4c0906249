apiVersion: v1
kind: Service
metadata:
  name: {{ include "devicegate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "devicegate.labels" (list . "gateway") | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "devicegate.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
