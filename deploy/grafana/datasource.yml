apiVersion: 1
datasources:
  - name: streamfesn
    uid: streamfesn
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      timeInterval: 15s
