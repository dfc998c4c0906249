{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "devicegate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "devicegate.labels" (list . "gateway") | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "devicegate.selector" (list . "gateway") | nindent 6 }}
{{- end }}
