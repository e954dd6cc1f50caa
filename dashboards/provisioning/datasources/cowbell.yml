# Copy to /etc/grafana/provisioning/datasources/, unless Grafana already knows your Prometheus.
apiVersion: 1
datasources:
  - name: Cowbell Prometheus
    uid: cowbell-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      # Keep this equal to the job's scrape interval.
      timeInterval: 15s
