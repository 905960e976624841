# For "promtool test rules": an hour of a job that is well, and one of a job with every fault.
rule_files: [../../../examples/alerts.yml]
tests:
  - name: well
    interval: 1m
    input_series:
      - {series: 'up{job="nodup"}', values: 1x60}
      - {series: 'nodup_ready', values: 0x5 1x55}
      - {series: 'nodup_escaped_duplicates_total', values: 8x60}
      - {series: 'nodup_duplicate_age_seconds_count', values: 0+1000x60}
      - {series: 'nodup_old_duplicates_total', values: 0+5x60}
      - {series: 'nodup_hit_ratio', values: 0.9x60}
      - {series: 'nodup_compared_duplicates_total', values: 0+1000x60}
      - {series: 'nodup_differing_duplicates_total', values: 0x60}
      - {series: 'nodup_conflict_events_total', values: 2x60}
      - {series: 'nodup_events_total{verdict="unique"}', values: 0+1000x60}
      - {series: 'nodup_events_total{verdict="invalid"}', values: 3x60}
      - {series: 'nodup_consumer_lag_records{topic="raw",partition="0"}', values: 900000-1000x60}
      - {series: 'nodup_consumer_lag_records{topic="raw",partition="1"}', values: 0x60}
      - {series: 'nodup_watermark_lag_seconds', values: 90000-600x60}
      - {series: 'nodup_checkpoint_duration_seconds_bucket{le="1.024"}', values: 0+100x60}
      - {series: 'nodup_checkpoint_duration_seconds_bucket{le="16.384"}', values: 0+100x60}
      - {series: 'nodup_checkpoint_duration_seconds_bucket{le="+Inf"}', values: 0+100x60}
      - {series: 'nodup_shard_skew_ratio', values: 2x60}
      - {series: 'nodup_shard_events_total{shard="0"}', values: 0+60x60}
      - {series: 'nodup_ledger_errors_total', values: 0x55 1x5}
      - {series: 'nodup_gate_outcomes_total{outcome="ran"}', values: 0+100x60}
      - {series: 'nodup_gate_outcomes_total{outcome="unguarded"}', values: 0x60}
      - {series: 'nodup_gate_refusals_total{code="in_progress"}', values: 0+1x60}
      - {series: 'nodup_relay_entries_total{outcome="pruned"}', values: 0+100x60}
      - {series: 'nodup_relay_entries_total{outcome="died"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples: []
  - name: ill
    interval: 1m
    input_series:
      - {series: 'up{job="nodup"}', values: 0x60}
      - {series: 'nodup_ready', values: 0x60}
      - {series: 'nodup_escaped_duplicates_total', values: 0+8x60}
      - {series: 'nodup_duplicate_age_seconds_count', values: 0+1000x60}
      - {series: 'nodup_old_duplicates_total', values: 0+20x60}
      - {series: 'nodup_differing_duplicates_total', values: 0+1x60}
      - {series: 'nodup_conflict_events_total', values: 0+1x60}
      - {series: 'nodup_events_total{verdict="invalid"}', values: 0+1x60}
      - {series: 'nodup_consumer_lag_records{topic="raw",partition="0"}', values: 6000x60}
      - {series: 'nodup_consumer_lag_records{topic="raw",partition="1"}', values: 6000+10x60}
      - {series: 'nodup_watermark_lag_seconds', values: 3600+60x60}
      - {series: 'nodup_checkpoint_duration_seconds_bucket{le="1.024"}', values: 0+90x60}
      - {series: 'nodup_checkpoint_duration_seconds_bucket{le="16.384"}', values: 0+100x60}
      - {series: 'nodup_checkpoint_duration_seconds_bucket{le="+Inf"}', values: 0+100x60}
      - {series: 'nodup_shard_skew_ratio', values: 2x60}
      - {series: 'nodup_shard_events_total{shard="0"}', values: 0+600000x60}
      - {series: 'nodup_ledger_errors_total', values: 0+3x60}
      - {series: 'nodup_gate_outcomes_total{outcome="unguarded"}', values: 0+1x60}
      - {series: 'nodup_gate_refusals_total{code="outcome_unknown"}', values: 0+1x60}
      - {series: 'nodup_relay_entries_total{outcome="died"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="NodupDown"}', value: 1}
          - {labels: '{alertname="NodupNotReady"}', value: 1}
          - {labels: '{alertname="NodupDuplicatesEscape"}', value: 1}
          - {labels: '{alertname="NodupHorizonIsTight"}', value: 1}
          - {labels: '{alertname="NodupKeyIsTooNarrow"}', value: 1}
          - {labels: '{alertname="NodupConflicts"}', value: 1}
          - {labels: '{alertname="NodupInvalidEvents"}', value: 1}
          - {labels: '{alertname="NodupFallsBehind"}', value: 1}
          - {labels: '{alertname="NodupWatermarkIsStuck"}', value: 1}
          - {labels: '{alertname="NodupSlowCheckpoints"}', value: 1}
          - {labels: '{alertname="NodupShardsAreUneven"}', value: 1}
          - {labels: '{alertname="NodupLedgerFails"}', value: 1}
          - {labels: '{alertname="NodupWorkMayRepeat"}', value: 1}
          - {labels: '{alertname="NodupKeysAreHeld"}', value: 1}
          - {labels: '{alertname="NodupOutboxEntriesDie"}', value: 1}
