# promtool test rules streamfesn.rules.test.yml
# Each alert stays quiet at one time, and fires at another. Series have a value a minute.
rule_files: [streamfesn.rules.yml]
tests:
  - name: a restart is no outage
    interval: 1m
    input_series:
      - { series: 'up{job="streamfesn"}', values: 1 0 0 1 0x10 }
    alert_rule_test:
      - { alertname: StreamfesnDown, eval_time: 3m }
      - alertname: StreamfesnDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: streamfesn }
            exp_annotations: { summary: "The daemon does not answer. The broker queues for it until its queue is full." }

  - name: two restarts are an operator, six are a loop
    interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="streamfesn"}', values: 0+60x10 }
    alert_rule_test:
      - { alertname: StreamfesnRestarting, eval_time: 2m }
      - alertname: StreamfesnRestarting
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, job: streamfesn }
            exp_annotations: { summary: "The daemon keeps restarting. See its journal." }

  - name: compiling is no trouble, staying unready is
    interval: 1m
    input_series:
      - { series: 'streamfesn_ready', values: 0 0 1 0x10 }
    alert_rule_test:
      - { alertname: StreamfesnNotReady, eval_time: 1m }
      - alertname: StreamfesnNotReady
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The daemon cannot reach the broker or subscribe. /readyz says why." }

  - name: a disk that stays full
    interval: 1m
    input_series:
      - { series: 'streamfesn_disk_writable', values: 1 0 1 0x5 }
    alert_rule_test:
      - { alertname: StreamfesnDiskUnwritable, eval_time: 1m }
      - alertname: StreamfesnDiskUnwritable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The state folder refuses writes, so nothing is acknowledged." }

  - name: no room for the next snapshot
    interval: 1m
    input_series:
      - { series: 'streamfesn_disk_free_bytes', values: 5e9x20 15e8x20 }
      - { series: 'streamfesn_store_bytes', values: 8e8x41 }
    alert_rule_test:
      - { alertname: StreamfesnDiskLow, eval_time: 20m }
      - alertname: StreamfesnDiskLow
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Only 1.5GB is free beside the state folder." }

  - name: a burst clears, a backlog does not
    interval: 1m
    input_series:
      - { series: 'streamfesn_backlog_messages', values: 50000x5 0x5 50000x20 }
    alert_rule_test:
      - { alertname: StreamfesnBacklog, eval_time: 5m }
      - alertname: StreamfesnBacklog
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Messages arrive faster than they are processed." }

  - name: paced output is not behind
    interval: 1m
    input_series:
      - { series: 'streamfesn_outbox_messages{kind="forecast"}', values: 99000x3 0x5 99000x40 }
    alert_rule_test:
      - { alertname: StreamfesnOutputBehind, eval_time: 3m }
      - alertname: StreamfesnOutputBehind
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning, kind: forecast }
            exp_annotations: { summary: "Output of the kind forecast is waiting for the broker." }

  - name: a denied publish
    interval: 1m
    input_series:
      - { series: 'streamfesn_publishes_denied_total', values: 3x15 4x5 }
    alert_rule_test:
      - { alertname: StreamfesnPublishDenied, eval_time: 15m }
      - alertname: StreamfesnPublishDenied
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The broker refuses what the daemon publishes. Check its ACL and packet size." }

  - name: a session lost over a three-hour outage, but not a mere restart
    interval: 1m
    input_series:
      - { series: 'streamfesn_sessions_lost_total', values: 1x70 _x10 1x20 _x180 2x10 }
    alert_rule_test:
      - { alertname: StreamfesnSessionLost, eval_time: 90m }
      - alertname: StreamfesnSessionLost
        eval_time: 285m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The broker forgot the daemon's session. Send the missing hours again." }

  - name: new drops, but not old ones or a restarted broker
    interval: 1m
    input_series:
      - { series: 'streamfesn_broker_dropped_total', values: 900x70 0x70 40x10 }
    alert_rule_test:
      - { alertname: StreamfesnBrokerDropping, eval_time: 80m }
      - alertname: StreamfesnBrokerDropping
        eval_time: 145m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Mosquitto dropped messages for some client. Its log says which." }

  - name: a recovered fault
    interval: 1m
    input_series:
      - { series: 'streamfesn_engine_failures_total', values: 0x10 1x10 }
    alert_rule_test:
      - { alertname: StreamfesnEngineFailure, eval_time: 10m }
      - alertname: StreamfesnEngineFailure
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "The daemon recovered from a fault of its own. Its journal has the traceback." }

  - name: Alertmanager restarts, then stays down
    interval: 1m
    input_series:
      - { series: 'streamfesn_alertmanager_up', values: 1x4 0x2 1x4 0x10 }
    alert_rule_test:
      - { alertname: StreamfesnAlertsUndelivered, eval_time: 7m }
      - alertname: StreamfesnAlertsUndelivered
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Alertmanager does not take the daemon's alerts. /healthz says why." }

  - name: a stray bad message, then a bad collector
    interval: 1m
    input_series:
      - { series: 'streamfesn_messages_total{outcome="accepted"}', values: 0+100x120 }
      - { series: 'streamfesn_messages_total{outcome="rejected"}', values: 0+1x60 60+50x60 }
    alert_rule_test:
      - { alertname: StreamfesnMessagesRejected, eval_time: 60m }
      - alertname: StreamfesnMessagesRejected
        eval_time: 120m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Messages are rejected, in whole or in part. `streamfesn quarantine` says why." }

  - name: a silent feed
    interval: 1m
    input_series:
      - { series: 'streamfesn_feed_silent{stream="traffic"}', values: 0x5 1x5 }
    alert_rule_test:
      - { alertname: StreamfesnFeedSilent, eval_time: 5m }
      - alertname: StreamfesnFeedSilent
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, stream: traffic }
            exp_annotations: { summary: "No readings arrive for traffic." }

  - name: one thin hour, then two
    interval: 1m
    input_series:
      - { series: 'streamfesn_cells_heard{stream="traffic"}', values: 100x60 200x60 100x120 }
      - { series: 'streamfesn_cells_expected{stream="traffic"}', values: 200x242 }
    alert_rule_test:
      - { alertname: StreamfesnCellsMissing, eval_time: 60m }
      - alertname: StreamfesnCellsMissing
        eval_time: 240m
        exp_alerts:
          - exp_labels: { severity: warning, stream: traffic }
            exp_annotations: { summary: "Only 50% of the cells of traffic report." }

  - name: a few anomalies in a small fleet, then many
    interval: 1m
    input_series:
      - { series: 'streamfesn_alerts_firing{stream="traffic",kind="anomaly"}', values: 4x20 20x20 }
      - { series: 'streamfesn_cells{stream="traffic"}', values: 50x41 }
    alert_rule_test:
      - { alertname: StreamfesnManyAnomalies, eval_time: 20m }
      - alertname: StreamfesnManyAnomalies
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, stream: traffic }
            exp_annotations: { summary: "40% of the cells of traffic are far from their forecast." }

  - name: a cell nears its capacity, then crosses it
    interval: 1m
    input_series:
      - { series: 'streamfesn_top_congestion_ratio{stream="traffic",cell="SITE7/1"}', values: 0.95x20 1.2x20 }
    alert_rule_test:
      - { alertname: StreamfesnCellCongestion, eval_time: 20m }
      - alertname: StreamfesnCellCongestion
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, stream: traffic, cell: SITE7/1 }
            exp_annotations: { summary: "SITE7/1 is forecast to reach 120% of its capacity." }

  - name: a cell that stays badly forecast
    interval: 1m
    input_series:
      - { series: 'streamfesn_top_relative_error{stream="traffic",cell="A1"}', values: 3x1500 }
    alert_rule_test:
      - { alertname: StreamfesnCellBadlyForecast, eval_time: 12h }
      - alertname: StreamfesnCellBadlyForecast
        eval_time: 25h
        exp_alerts:
          - exp_labels: { severity: info, stream: traffic, cell: A1 }
            exp_annotations: { summary: "A1 has over twice the naive error. If the cell was rebuilt, reset it." }

  - name: a fleet that beat the naive forecast stops doing so
    interval: 1m
    input_series:
      - { series: 'streamfesn_forecast_relative_error{stream="traffic"}', values: 0.7x60 1.1x1500 }
    alert_rule_test:
      - { alertname: StreamfesnWorseThanNaive, eval_time: 1450m }
      - alertname: StreamfesnWorseThanNaive
        eval_time: 26h
        exp_alerts:
          - exp_labels: { severity: warning, stream: traffic }
            exp_annotations: { summary: "Forecasts of traffic are worse than the same hour yesterday. Check timezone and period." }

  - name: intervals turn too narrow
    interval: 1m
    input_series:
      - { series: 'streamfesn_interval_coverage_ratio{stream="traffic",horizon="1"}', values: 0.88x60 0.8x1500 }
      - { series: 'streamfesn_interval_coverage_ratio{stream="traffic",horizon="2"}', values: 0.88x60 0.7x1500 }
      - { series: 'streamfesn_interval_level_ratio{stream="traffic"}', values: 0.9x1561 }
    alert_rule_test:
      - { alertname: StreamfesnIntervalsOff, eval_time: 1450m }
      - alertname: StreamfesnIntervalsOff
        eval_time: 26h
        exp_alerts:
          - exp_labels: { severity: info, stream: traffic }
            exp_annotations: { summary: "Only 75% of the readings of traffic fall inside their interval." }

  - name: faulty boards pass
    interval: 1m
    input_series:
      - { series: 'streamfesn_escape_ratio{circuit="biquad"}', values: 0.002x20 0.03x20 }
    alert_rule_test:
      - { alertname: StreamfesnEscapes, eval_time: 20m }
      - alertname: StreamfesnEscapes
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, circuit: biquad }
            exp_annotations: { summary: "3% of the faulty biquad boards passed as good." }

  - name: good boards fail
    interval: 1m
    input_series:
      - { series: 'streamfesn_false_reject_ratio{circuit="biquad"}', values: 0.015x70 0.2x70 }
    alert_rule_test:
      - { alertname: StreamfesnFalseRejects, eval_time: 70m }
      - alertname: StreamfesnFalseRejects
        eval_time: 140m
        exp_alerts:
          - exp_labels: { severity: warning, circuit: biquad }
            exp_annotations: { summary: "20% of the good biquad boards did not pass." }

  - name: a probe wears out
    interval: 1m
    input_series:
      - { series: 'streamfesn_verdicts_total{circuit="biquad",verdict="known"}', values: 0+20x120 }
      - { series: 'streamfesn_verdicts_total{circuit="biquad",verdict="bad_capture"}', values: 0+1x60 60+10x60 }
    alert_rule_test:
      - { alertname: StreamfesnUnclearVerdicts, eval_time: 60m }
      - alertname: StreamfesnUnclearVerdicts
        eval_time: 120m
        exp_alerts:
          - exp_labels: { severity: warning, circuit: biquad, verdict: bad_capture }
            exp_annotations: { summary: "Many biquad responses get the verdict bad_capture." }

  - name: a new drift, but not an old one
    interval: 1m
    input_series:
      - { series: 'streamfesn_circuit_drifts_total{circuit="biquad"}', values: 2x10 3x10 }
    alert_rule_test:
      - { alertname: StreamfesnCircuitDrift, eval_time: 10m }
      - alertname: StreamfesnCircuitDrift
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: info, circuit: biquad }
            exp_annotations: { summary: "The error, yield or distance of biquad has drifted. Check the fixture and the lot of parts." }
