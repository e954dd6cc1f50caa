image:
  # Where you pushed the image that scripts/image makes.
  repository: cowbell
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of agent.toml. The chart sets discover, listen and state-dir. For example:
#   config: |
#     [[discovered]]
#     namespace = "shop"
#     password-file = "/etc/cowbell/secrets/shop-redis/password"
config: ""
# Secrets in the release's namespace. Each is mounted at /etc/cowbell/secrets/NAME.
secrets: []

port: 19121
# HTTPS, if the config names a web-config-file with a certificate.
scheme: HTTP
# True also reaches servers on the node's loopback, and opens the port on the node.
hostNetwork: false
# The folder on each node where records outlive the pod. Empty keeps them in the pod.
stateHostPath: /var/lib/cowbell-agent-pod

# BPF and PERFMON load the probes. The other two open /proc/PID of other pods' servers.
# Add SYS_NICE for the tuner's collapse.
capabilities: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
# Some runtimes' default profiles refuse the bpf call without SYS_ADMIN. If yours allows it, use
# RuntimeDefault; `cowbell doctor` says whether the probes attached.
seccompProfile: {type: Unconfined}

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
  # More fields of its endpoint, such as interval, tlsConfig or basicAuth.
  endpoint: {}

resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 512Mi}
podAnnotations: {}
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {operator: Exists, effect: NoSchedule}
priorityClassName: ""
