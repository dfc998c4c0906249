{{- if .Values.trial.enabled }}
{{- $name := include "devicegate.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-simulator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "devicegate.labels" (list . "simulator") | nindent 4 }}
spec:
  selector: {{- include "devicegate.selector" (list . "simulator") | nindent 4 }}
  ports:
    - {name: http, port: 30080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-simulator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "devicegate.labels" (list . "simulator") | nindent 4 }}
spec:
  # The bench lives in this pod's memory, so there is never a second one.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "devicegate.selector" (list . "simulator") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "devicegate.labels" (list . "simulator") | nindent 8 }}
    spec:
      {{- include "devicegate.pod" (list . 10001) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: simulator
          {{- include "devicegate.image" . | nindent 10 }}
          {{- include "devicegate.containerSecurity" . | nindent 10 }}
          args: [simulate, --host, 0.0.0.0, --port, "30080"]
          ports:
            - {name: http, containerPort: 30080}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 3
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
{{- end }}
