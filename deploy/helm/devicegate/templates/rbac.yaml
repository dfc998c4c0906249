{{- if and .Values.discovery.enabled .Values.rbac.create }}
{{- $discovery := .Values.discovery }}
{{- range $namespace := concat $discovery.edgeDeviceNamespaces $discovery.deviceShifuNamespaces | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "devicegate.foreignName" $ }}
  namespace: {{ quote $namespace }}
  labels: {{- include "devicegate.labels" (list $ "gateway") | nindent 4 }}
rules:
  {{- if has $namespace $discovery.edgeDeviceNamespaces }}
  - {apiGroups: [shifu.edgenesis.io], resources: [edgedevices], verbs: [list]}
  {{- end }}
  {{- if has $namespace $discovery.deviceShifuNamespaces }}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [""], resources: [services, configmaps], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "devicegate.foreignName" $ }}
  namespace: {{ quote $namespace }}
  labels: {{- include "devicegate.labels" (list $ "gateway") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "devicegate.foreignName" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "devicegate.serviceAccount" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
