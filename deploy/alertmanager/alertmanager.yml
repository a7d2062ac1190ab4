# Routing for streamfesn's alerts, and for those of its Prometheus rules.
# Nobody is told until the receiver below has an address. After an edit: amtool check-config alertmanager.yml
route:
  receiver: operators
  group_by: [alertname, instance] # the rules' alerts, which are about the service
  routes:
    # An outage shows as sleeping, low and silent cells, and as alerts of their sites and their region.
    # `group` is the largest group that each lies in, so they all make one notice.
    # Cells that are in no group make one notice a stream.
    - matchers: ['alertname =~ "StreamfesnAnomaly|StreamfesnSilent"']
      group_by: [stream, group]
      group_wait: 2m # for the rest of the hour's readings
      group_interval: 10m # between updates, as cells join or recover
      repeat_interval: 12h

    # Congestion is forecast hours ahead, so it can wait, and must not be lost inside an outage's notice.
    - matchers: ['alertname = "StreamfesnCongestion"']
      group_by: [stream, group, kind]
      group_wait: 10m
      group_interval: 1h
      repeat_interval: 24h

receivers:
  - name: operators
    # webhook_configs:
    #   - url: http://127.0.0.1:8080/alerts
    #     max_alerts: 100 # of a notice; it still counts the others

    # email_configs:
    #   - to: operations@example.com
    #     from: streamfesn@example.com
    #     smarthost: mail.example.com:587
    #     send_resolved: true
