apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cowbell.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "cowbell.labels" . | nindent 4 }}
data:
  agent.toml: {{ .Values.config | quote }}
