apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "cowbell.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "cowbell.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "cowbell.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "cowbell.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      hostPID: true
      hostNetwork: {{ .Values.hostNetwork }}
      dnsPolicy: {{ ternary "ClusterFirstWithHostNet" "ClusterFirst" .Values.hostNetwork }}
      # The agent never calls the API server.
      automountServiceAccountToken: false
      # A heap that the tuner collapsed can be put back only once its save has ended.
      terminationGracePeriodSeconds: 660
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: agent
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - cowbell-agent
            - --discover
            - --config=/etc/cowbell/chart/agent.toml
            - --state-dir=/var/lib/cowbell-state
            - --listen=:{{ .Values.port }}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
          startupProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics, scheme: {{ upper .Values.scheme }}}
            periodSeconds: 30
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: {{ toJson .Values.capabilities }}}
            seccompProfile: {{ toJson .Values.seccompProfile }}
            # The default profiles keep a container out of other containers' /proc/PID.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: config, mountPath: /etc/cowbell/chart, readOnly: true}
            - {name: state, mountPath: /var/lib/cowbell-state}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: container-names, mountPath: /var/log/containers, readOnly: true}
            {{- range $index, $name := .Values.secrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/cowbell/secrets/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "cowbell.name" . }}}
        - name: state
          {{- if .Values.stateHostPath }}
          hostPath: {path: {{ quote .Values.stateHostPath }}, type: DirectoryOrCreate}
          {{- else }}
          emptyDir: {}
          {{- end }}
        # For each server's memory and CPU limits.
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # Only the links' names are read: they give each container's pod and namespace.
        - name: container-names
          hostPath: {path: /var/log/containers, type: Directory}
        {{- range $index, $name := .Values.secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $name }}, defaultMode: 0400}
        {{- end }}
