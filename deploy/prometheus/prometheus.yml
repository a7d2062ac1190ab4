global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files:
  - streamfesn.rules.yml

scrape_configs:
  - job_name: streamfesn # the rules know the daemons by this name
    static_configs:
      - targets: ["127.0.0.1:9472"] # and each shard's `http`
