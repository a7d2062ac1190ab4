global:
  scrape_interval: 15s

rule_files:
  - streamfesn.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: streamfesn
    static_configs:
      - targets: ["streamfesn:9472"]
