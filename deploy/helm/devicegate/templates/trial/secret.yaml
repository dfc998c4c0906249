{{- if .Values.trial.enabled }}
{{- $name := include "devicegate.name" . }}
{{- /* An upgrade keeps what the install generated: Postgres takes its password only once. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (printf "%s-trial" $name)).data | default dict }}
{{- $password := get $kept "password" | b64dec | default (randAlphaNum 32) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-trial
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "devicegate.labels" (list . "gateway") | nindent 4 }}
data:
  key: {{ get $kept "key" | default (randAlphaNum 40 | b64enc) | quote }}
  password: {{ b64enc $password | quote }}
  url: {{ printf "postgresql://devicegate:%s@%s-postgres/devicegate" $password $name | b64enc | quote }}
{{- end }}
