# Prometheus alert rules for nodup. They expect it to be scraped as job="nodup".
# docs/monitoring.md describes the metrics. The thresholds are starting points.
groups:
  - name: nodup
    rules:
      - alert: NodupDown
        expr: up{job="nodup"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The process does not answer.

      - alert: NodupNotReady
        expr: nodup_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: It is not restored, or cannot commit. /readyz says which.

      - alert: NodupDuplicatesEscape
        expr: increase(nodup_escaped_duplicates_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Duplicates come after the horizon, and are passed on. The status page suggests a --ttl.

      - alert: NodupHorizonIsTight
        expr: increase(nodup_old_duplicates_total[1h]) > 0.01 * increase(nodup_duplicate_age_seconds_count[1h])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the duplicates come in the second half of the horizon.

      - alert: NodupKeyIsTooNarrow
        expr: increase(nodup_differing_duplicates_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Dropped records differ from their originals. The status page and nodup_differing_fields_total name the fields.

      - alert: NodupConflicts
        expr: increase(nodup_conflict_events_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Events come with a known key and other values.

      - alert: NodupInvalidEvents
        expr: increase(nodup_events_total{verdict="invalid"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Events are malformed or have no key.

      - alert: NodupFallsBehind
        expr: |
          sum without (partition) (nodup_consumer_lag_records) > 10000
          and sum without (partition) (deriv(nodup_consumer_lag_records[10m])) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The consumer lag is high, and does not shrink.

      - alert: NodupWatermarkIsStuck
        expr: nodup_watermark_lag_seconds > 3600 and deriv(nodup_watermark_lag_seconds[10m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Event time stands still, so no key expires.

      - alert: NodupSlowCheckpoints
        expr: histogram_quantile(0.99, rate(nodup_checkpoint_duration_seconds_bucket[10m])) > 4
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Checkpoints take seconds. Look at the disk, or at the database.

      - alert: NodupShardsAreUneven
        expr: nodup_shard_skew_ratio > 1.8 and sum without (shard) (rate(nodup_shard_events_total[10m])) > 1000
        for: 30m
        labels: {severity: info}
        annotations:
          summary: One shard has far more than its share. The status page lists the hottest keys.

      - alert: NodupLedgerFails
        expr: rate(nodup_ledger_errors_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Requests to the ledger keep failing.

      - alert: NodupWorkMayRepeat
        expr: |
          increase(nodup_gate_outcomes_total{outcome=~"unguarded|unrecorded|lost"}[15m]) > 0
          or increase(nodup_gate_lease_steps_total{outcome="lost"}[15m]) > 0
          or increase(nodup_unchecked_events_total{outcome=~"unguarded|unrecorded"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Work was done without a claim, or its claim was lost.

      - alert: NodupKeysAreHeld
        expr: |
          increase(nodup_gate_held_keys_total[15m]) > 0
          or increase(nodup_gate_refusals_total{code="outcome_unknown"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Requests whose outcome is unknown wait for an operator; see nodup state held.

      - alert: NodupOutboxEntriesDie
        expr: increase(nodup_relay_entries_total{outcome="died"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The relay has given entries up. Their rows say why, and --retry-dead tries them again.
