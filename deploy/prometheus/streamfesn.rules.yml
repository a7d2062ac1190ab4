# critical: data is being lost, or soon will be, or faulty boards are passing. warning: look today. info: a ticket.
groups:
  - name: streamfesn-service
    rules:
      - alert: StreamfesnDown
        expr: up{job="streamfesn"} == 0
        for: 5m # longer than a restart
        labels: { severity: critical }
        annotations:
          summary: "The daemon does not answer. The broker queues for it until its queue is full."

      - alert: StreamfesnRestarting
        expr: changes(process_start_time_seconds{job="streamfesn"}[1h]) > 5 # more than editing settings explains
        labels: { severity: warning }
        annotations:
          summary: "The daemon keeps restarting. See its journal."

      - alert: StreamfesnNotReady
        expr: streamfesn_ready == 0
        for: 5m # longer than the first compilation, or a restart of the broker
        labels: { severity: critical }
        annotations:
          summary: "The daemon cannot reach the broker or subscribe. /readyz says why."

      - alert: StreamfesnDiskUnwritable
        expr: streamfesn_disk_writable == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The state folder refuses writes, so nothing is acknowledged."

      - alert: StreamfesnDiskLow
        # A new snapshot is written before the old one goes, and a day's backlog needs room too.
        expr: streamfesn_disk_free_bytes < streamfesn_store_bytes + 1e9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Only {{ $value | humanize }}B is free beside the state folder."

      - alert: StreamfesnBacklog
        expr: streamfesn_backlog_messages > 1000
        for: 15m # an hour's burst clears in far less
        labels: { severity: warning }
        annotations:
          summary: "Messages arrive faster than they are processed."

      - alert: StreamfesnOutputBehind
        expr: streamfesn_outbox_messages > 1000
        for: 30m # at the default pace, 250,000 forecasts leave in two minutes
        labels: { severity: warning }
        annotations:
          summary: "Output of the kind {{ $labels.kind }} is waiting for the broker."

      - alert: StreamfesnPublishDenied
        expr: increase(streamfesn_publishes_denied_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The broker refuses what the daemon publishes. Check its ACL and packet size."

      - alert: StreamfesnSessionLost
        # It is found after an outage, which may be longer than any window of increase().
        expr: streamfesn_sessions_lost_total > last_over_time(streamfesn_sessions_lost_total[30d] offset 1h)
        labels: { severity: critical }
        annotations:
          summary: "The broker forgot the daemon's session. Send the missing hours again."

      - alert: StreamfesnBrokerDropping
        expr: streamfesn_broker_dropped_total > last_over_time(streamfesn_broker_dropped_total[30d] offset 1h)
        labels: { severity: critical }
        annotations:
          summary: "Mosquitto dropped messages for some client. Its log says which."

      - alert: StreamfesnEngineFailure
        expr: increase(streamfesn_engine_failures_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The daemon recovered from a fault of its own. Its journal has the traceback."

      - alert: StreamfesnAlertsUndelivered
        expr: streamfesn_alertmanager_up == 0
        for: 5m # longer than a restart of Alertmanager
        labels: { severity: critical }
        annotations:
          summary: "Alertmanager does not take the daemon's alerts. /healthz says why."

      - alert: StreamfesnMessagesRejected
        # Two hours hold a whole hourly burst. One garbled collector in twenty is worth a look.
        expr: >
          sum without (outcome) (increase(streamfesn_messages_total{outcome="rejected"}[2h]))
          / sum without (outcome) (increase(streamfesn_messages_total[2h])) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Messages are rejected, in whole or in part. `streamfesn quarantine` says why."

  - name: streamfesn-traffic
    rules:
      - alert: StreamfesnFeedSilent
        expr: streamfesn_feed_silent == 1 # the daemon has waited `silent_hours` already
        labels: { severity: critical }
        annotations:
          summary: "No readings arrive for {{ $labels.stream }}."

      - alert: StreamfesnCellsMissing
        expr: streamfesn_cells_heard / streamfesn_cells_expected < 0.9 # more than maintenance explains
        for: 90m # two hourly rounds
        labels: { severity: warning }
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the cells of {{ $labels.stream }} report."

      - alert: StreamfesnManyAnomalies
        # Single anomalies go out over MQTT. Ten at once, and one cell in twenty, have a common cause.
        expr: (streamfesn_alerts_firing{kind="anomaly"} >= 10) / ignoring (kind) streamfesn_cells > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the cells of {{ $labels.stream }} are far from their forecast."

      - alert: StreamfesnCellCongestion
        expr: streamfesn_top_congestion_ratio >= 1 # ten cells a stream at most
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cell }} is forecast to reach {{ $value | humanizePercentage }} of its capacity."

      - alert: StreamfesnCellBadlyForecast
        expr: streamfesn_top_relative_error > 2 # a large fleet always has a few cells just above 1
        for: 1d
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.cell }} has over twice the naive error. If the cell was rebuilt, reset it."

      - alert: StreamfesnWorseThanNaive
        expr: streamfesn_forecast_relative_error > 1
        for: 1d # a new fleet, or a holiday, may lose for some hours
        labels: { severity: warning }
        annotations:
          summary: "Forecasts of {{ $labels.stream }} are worse than the same hour yesterday. Check timezone and period."

      - alert: StreamfesnIntervalsOff
        # Ten points from the level: at 90%, twice the misses that were promised.
        expr: avg without (horizon) (streamfesn_interval_coverage_ratio) < streamfesn_interval_level_ratio - 0.1
        for: 1d
        labels: { severity: info }
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the readings of {{ $labels.stream }} fall inside their interval."

  # The rates are over the last 1,000 labelled responses. Set these limits to your line's own.
  - name: streamfesn-circuits
    rules:
      - alert: StreamfesnEscapes
        expr: streamfesn_escape_ratio > 0.01
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the faulty {{ $labels.circuit }} boards passed as good."

      - alert: StreamfesnFalseRejects
        expr: streamfesn_false_reject_ratio > 0.05
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the good {{ $labels.circuit }} boards did not pass."

      - alert: StreamfesnUnclearVerdicts
        # One board in ten, and at least five: a worn probe or a new fault, and not chance.
        expr: >
          (increase(streamfesn_verdicts_total{verdict=~"unknown|bad_capture"}[1h]) >= 5)
          / ignoring (verdict) group_left sum without (verdict) (increase(streamfesn_verdicts_total[1h])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Many {{ $labels.circuit }} responses get the verdict {{ $labels.verdict }}."

      - alert: StreamfesnCircuitDrift
        expr: increase(streamfesn_circuit_drifts_total[6h]) > 0
        labels: { severity: info }
        annotations:
          summary: "The error, yield or distance of {{ $labels.circuit }} has drifted. Check the fixture and the lot of parts."
