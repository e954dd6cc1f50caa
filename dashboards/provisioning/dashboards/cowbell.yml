# Copy to /etc/grafana/provisioning/dashboards/.
apiVersion: 1
providers:
  - name: cowbell
    folder: Cowbell
    type: file
    options:
      path: @datadir@/cowbell/grafana
