apiVersion: 1
providers:
  - name: streamfesn
    type: file
    options:
      path: /etc/grafana/dashboards
