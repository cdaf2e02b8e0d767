# For `promtool test rules`. Each case has a series that must fire and one that must not.
rule_files: [../../helm/kreplay/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a new incident fires for a while, also when it came before the pod's first scrape
    interval: 1m
    input_series:
      - {series: 'kreplay_incidents_total{namespace="a", pod="1", service="rises", kind="crash"}', values: 0x30 1x60}
      - {series: 'kreplay_incidents_total{namespace="a", pod="2", service="early", kind="hang"}', values: _x30 1x60}
      - {series: 'kreplay_incidents_total{namespace="a", pod="3", service="calm", kind="crash"}', values: _x30 0x60}
      - {series: 'kreplay_incidents_total{namespace="a", pod="4", service="old", kind="crash"}', values: 1x10 _x12 1x70}
      - {series: 'kreplay_lost_runs_total{namespace="k", pod="5", service="gone"}', values: _x30 1x60}
    promql_expr_test:
      - expr: count by (alertname, service) (ALERTS{alertname=~".*(Incident|Lost)", alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="KreplayNewIncident", service="rises"}', value: 1}
          - {labels: '{alertname="KreplayNewIncident", service="early"}', value: 1}
          - {labels: '{alertname="KreplayRunLost", service="gone"}', value: 1}
    alert_rule_test:
      - {alertname: KreplayNewIncident, eval_time: 50m}
      - {alertname: KreplayRunLost, eval_time: 50m}

  - name: recording has stopped, which a restart is not
    interval: 1m
    input_series:
      - {series: 'kreplay_runs{namespace="a", pod="stopped"}', values: 1x5 0x30}
      - {series: 'kreplay_runs{namespace="a", pod="restarted"}', values: 1x14 0x5 1x10}
      - {series: 'up{namespace="a", pod="dead", container="kreplay-sidecar"}', values: 1x5 0x30}
      - {series: 'up{namespace="a", pod="other", container="app"}', values: 0x30}
    alert_rule_test:
      - {alertname: KreplayRecordingStopped, eval_time: 12m}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="KreplayRecordingStopped", alertstate="firing"})
        eval_time: 19m
        exp_samples: [{labels: '{pod="stopped"}', value: 1}, {labels: '{pod="dead"}', value: 1}]

  - name: a client is not supported
    interval: 1m
    input_series:
      - {series: 'kreplay_unsupported_clients{namespace="a", service="old", client="pykafka"}', values: 1x20}
      - {series: 'kreplay_unsupported_clients{namespace="a", service="moved", client="faust"}', values: 1x3 0x20}
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertname="KreplayUnsupportedClient", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{service="old"}', value: 1}]

  - name: the tap failed, also before the pod's first scrape
    interval: 1m
    input_series:
      - {series: 'kreplay_tap_faults_total{namespace="a", pod="1", service="new", seam="http"}', values: _x130 1x90}
      - {series: 'kreplay_tap_faults_total{namespace="a", pod="2", service="again", seam="http"}', values: 1x130 2x90}
      - {series: 'kreplay_tap_faults_total{namespace="a", pod="3", service="old", seam="http"}', values: 1x220}
    promql_expr_test:
      - expr: count by (service, seam) (ALERTS{alertname="KreplayTapFault", alertstate="firing"})
        eval_time: 135m
        exp_samples: [{labels: '{service="new", seam="http"}', value: 1}, {labels: '{service="again", seam="http"}', value: 1}]
    alert_rule_test:
      - {alertname: KreplayTapFault, eval_time: 200m}

  - name: records were dropped
    interval: 1m
    input_series:
      - {series: 'kreplay_dropped_records_total{namespace="a", pod="full", service="s"}', values: 0x5 40x30}
      - {series: 'kreplay_dropped_records_total{namespace="a", pod="fine", service="s"}', values: 0x35}
    alert_rule_test:
      - alertname: KreplayRecordsDropped
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, pod: full, service: s}
            exp_annotations:
              summary: The ring of a/full was full, and records were dropped.
              description: The service is unharmed, but its window cannot be replayed across the gap.
      - {alertname: KreplayRecordsDropped, eval_time: 20m}

  - name: deliveries keep failing, which one retry is not
    interval: 1m
    input_series:
      - {series: 'kreplay_uploads_total{namespace="a", pod="store", outcome="failed"}', values: 0+9x20}
      - {series: 'kreplay_triggers_total{namespace="a", pod="broker", outcome="failed"}', values: 0+9x20}
      - {series: 'kreplay_uploads_total{namespace="a", pod="blip", outcome="failed"}', values: 0x3 1x20}
      - {series: 'kreplay_uploads_total{namespace="a", pod="busy", outcome="stored"}', values: 0+9x20}
    promql_expr_test:
      - expr: count by (pod) (last_over_time(ALERTS{alertname="KreplayUploadsFailing", alertstate="firing"}[20m]))
        eval_time: 20m
        exp_samples: [{labels: '{pod="store"}', value: 1}, {labels: '{pod="broker"}', value: 1}]

  - name: Redis is behind
    interval: 1m
    input_series:
      - {series: 'kreplay_journal_lag_seconds{namespace="a", pod="cut-off"}', values: 0+60x20}
      - {series: 'kreplay_journal_lag_seconds{namespace="a", pod="fine"}', values: 1x20}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="KreplayJournalBehind", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{pod="cut-off"}', value: 1}]

  - name: a worker falls behind, then goes away
    interval: 1m
    input_series:
      - {series: 'kreplay_trigger_lag{namespace="slow", pod="1"}', values: 3x20}
      - {series: 'kreplay_trigger_lag{namespace="bursts", pod="2"}', values: 9x8 0 9x10}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples: [{labels: '{alertname="KreplayWorkerBehind", namespace="slow"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{alertname="KreplayWorkerDown"}', value: 1}]

  - name: a worker is kept out of its group, and another only rebalances
    interval: 1m
    input_series:
      - {series: 'kreplay_worker_in_group{namespace="a", pod="denied"}', values: 0x20}
      - {series: 'kreplay_worker_in_group{namespace="a", pod="rebalancing"}', values: 1x12 0 0 0 1x5}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="KreplayWorkerCannotConsume", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{pod="denied"}', value: 1}]

  - name: a notice is given up, and another gets through after retries
    interval: 1m
    input_series:
      - {series: 'kreplay_webhooks_total{namespace="a", pod="lost", outcome="failed"}', values: 0x5 1x15}
      - {series: 'kreplay_webhooks_total{namespace="a", pod="late", outcome="retried"}', values: 0x5 3x15}
      - {series: 'kreplay_webhooks_total{namespace="a", pod="late", outcome="failed"}', values: 0x20}
    promql_expr_test:
      - expr: count by (pod) (ALERTS{alertname="KreplayWebhookFailing", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{pod="lost"}', value: 1}]

  - name: the archive loses traffic, and an old loss is over
    interval: 1m
    input_series:
      - {series: 'kreplay_archive_dropped_bytes_total{namespace="a", service="now", cause="dropped"}', values: 0x25 0+900x10}
      - {series: 'kreplay_archive_dropped_bytes_total{namespace="a", service="once", cause="dropped"}', values: 0x5 900x30}
    promql_expr_test:
      - expr: count by (service) (ALERTS{alertname="KreplayArchiveDropping", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{service="now"}', value: 1}]
