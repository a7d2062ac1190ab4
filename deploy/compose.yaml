# The whole stack, on loopback. In this folder, put GRAFANA_PASSWORD=... in .env, then: docker compose up -d --build
name: streamfesn

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local } # it rotates; the default grows for ever

services:
  streamfesn:
    <<: *service
    build: { context: .., dockerfile: deploy/Dockerfile }
    depends_on: [mosquitto]
    environment:
      STREAMFESN_CONFIG: /etc/streamfesn/streamfesn.toml
      STREAMFESN_BROKER: mqtt://mosquitto:1883
      STREAMFESN_ALERTMANAGER_URL: http://alertmanager:9093
      STREAMFESN_HTTP_HOSTS: streamfesn # as Prometheus calls it
    ports: ["127.0.0.1:9472:9472"]
    volumes:
      - ./streamfesn.toml:/etc/streamfesn/streamfesn.toml:ro
      - state:/var/lib/streamfesn
      - compiled:/var/cache/streamfesn
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    init: true
    stop_grace_period: 3m # a stop writes a snapshot of every cell

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.20
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./docker/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./mosquitto/streamfesn.conf:/mosquitto/config/conf.d/streamfesn.conf:ro
      - broker:/mosquitto/data
    stop_grace_period: 1m # a stop saves the queues

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./docker/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/streamfesn.rules.yml:/etc/prometheus/streamfesn.rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command: # alone, so with no cluster port
      ["--config.file=/etc/alertmanager/alertmanager.yml", "--storage.path=/alertmanager", "--cluster.listen-address="]
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamfesn.json
      PROMETHEUS_URL: http://prometheus:9090
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/streamfesn.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/streamfesn.yml:ro
      - ./grafana/streamfesn.json:/etc/grafana/dashboards/streamfesn.json:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  compiled:
  broker:
  prometheus:
  alertmanager:
  grafana:
