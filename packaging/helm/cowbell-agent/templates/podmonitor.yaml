{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "cowbell.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "cowbell.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # The alert on a dead agent looks for a job whose name starts with "cowbell".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "cowbell.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      scheme: {{ lower .Values.scheme }}
      # pod, namespace and container are the server's, not the agent's.
      honorLabels: true
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: labeldrop, regex: pod|namespace|container}
      {{- with .Values.podMonitor.endpoint }}{{ toYaml . | nindent 6 }}{{ end }}
{{- end }}
