# A whole Prometheus configuration for one host. If you have your own, copy the entry under
# rule_files and the job into it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - @datadir@/cowbell/prometheus/rules.yml

scrape_configs:
  # CowbellAgentDown looks for a job whose name starts with "cowbell".
  - job_name: cowbell
    static_configs:
      - targets: ["127.0.0.1:19121"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
