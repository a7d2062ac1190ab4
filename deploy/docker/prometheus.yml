global:
  scrape_interval: 15s

rule_files:
  - streamfesn.rules.yml

scrape_configs:
  - job_name: streamfesn
    static_configs:
      - targets: ["streamfesn:9472"]
