{{- if .Values.networkPolicy.enabled }}
{{- range $namespace := uniq .Values.discovery.deviceShifuNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "devicegate.foreignName" $ }}
  namespace: {{ quote $namespace }}
  labels: {{- include "devicegate.labels" (list $ "gateway") | nindent 4 }}
spec:
  podSelector:
    {{- with $.Values.networkPolicy.podLabels }}
    matchLabels: {{- toYaml . | nindent 6 }}
    {{- end }}
    # A gateway installed among the deviceShifus stays open to its callers.
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: NotIn, values: [{{ $.Chart.Name }}]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}
          podSelector:
            matchLabels: {{- include "devicegate.selector" (list $ "gateway") | nindent 14 }}
      ports:
        - {protocol: TCP, port: 8080}
    {{- with $.Values.networkPolicy.extraIngress }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
{{- end }}
