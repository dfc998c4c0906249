{{- if .Values.trial.enabled }}
{{- $name := include "devicegate.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-postgres
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "devicegate.labels" (list . "postgres") | nindent 4 }}
spec:
  selector: {{- include "devicegate.selector" (list . "postgres") | nindent 4 }}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-postgres
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "devicegate.labels" (list . "postgres") | nindent 4 }}
spec:
  serviceName: {{ $name }}-postgres
  # The volume goes with the release, as its generated password does.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector:
    matchLabels: {{- include "devicegate.selector" (list . "postgres") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "devicegate.labels" (list . "postgres") | nindent 8 }}
    spec:
      {{- include "devicegate.pod" (list . 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: postgres
          image: {{ .Values.trial.postgresImage | quote }}
          {{- include "devicegate.containerSecurity" . | nindent 10 }}
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
            - {name: POSTGRES_USER, value: devicegate}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ $name }}-trial, key: password}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1, --username, devicegate]
            periodSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.trial.storage | quote }}}
{{- end }}
