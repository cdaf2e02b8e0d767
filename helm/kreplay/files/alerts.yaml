# A plain Prometheus rule file; the chart wraps it in a PrometheusRule. docs/monitoring.md is the runbook.
# Targets need the labels namespace, pod and container, as a PodMonitor gives them.
groups:
  - name: kreplay
    rules:
      # increase() misses a counter that is above zero at its first scrape, as when a pod fails at once.
      - alert: KreplayNewIncident
        expr: |
          sum by (namespace, service, kind) (
            (last_over_time(kreplay_incidents_total[15m]) unless last_over_time(kreplay_incidents_total[1h] offset 15m))
            or increase(kreplay_incidents_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} has a new incident of kind {{ $labels.kind }}."
          description: Its fixture is in the store. `kreplay list` shows it.

      - alert: KreplayRunLost
        expr: |
          sum by (namespace, service) (
            (last_over_time(kreplay_lost_runs_total[15m]) unless last_over_time(kreplay_lost_runs_total[1h] offset 15m))
            or increase(kreplay_lost_runs_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "A pod of {{ $labels.service }} vanished while it was recorded."
          description: The worker cut what Redis held of it. `kreplay list` shows it as lost.

      - alert: KreplayRecordingStopped
        expr: kreplay_runs == 0 or up{container="kreplay-sidecar"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Nothing in {{ $labels.namespace }}/{{ $labels.pod }} is being recorded."
          description: A failure there would leave no fixture. Look for "kreplay:" in the service's log.

      - alert: KreplayUnsupportedClient
        expr: sum by (namespace, service, client) (kreplay_unsupported_clients) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.service }} uses {{ $labels.client }}, which kreplay cannot record, or not in that version."
          description: Its failures may leave no fixture, or one that does not replay.

      - alert: KreplayTapFault
        expr: |
          sum by (namespace, service, seam) (
            (last_over_time(kreplay_tap_faults_total[1h]) unless last_over_time(kreplay_tap_faults_total[1h] offset 1h))
            or increase(kreplay_tap_faults_total[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "An error in kreplay stopped the recording of {{ $labels.seam }} in {{ $labels.service }}."
          description: The service is unharmed. Until it restarts, its fixtures may replay as incomplete.

      - alert: KreplayRecordsDropped
        expr: sum by (namespace, service, pod) (increase(kreplay_dropped_records_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The ring of {{ $labels.namespace }}/{{ $labels.pod }} was full, and records were dropped."
          description: The service is unharmed, but its window cannot be replayed across the gap.

      - alert: KreplayArchiveDropping
        expr: sum by (namespace, service, cause) (increase(kreplay_archive_dropped_bytes_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The archive of {{ $labels.service }} is losing traffic: {{ $labels.cause }}."
          description: The service is unharmed. `kreplay find` and `kreplay shadow` will report a gap.

      - alert: KreplayUploadsFailing
        expr: |
          sum by (namespace, pod) (increase(kreplay_uploads_total{outcome="failed"}[3m])) > 0
          or sum by (namespace, pod) (increase(kreplay_triggers_total{outcome="failed"}[3m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot deliver a fixture or its trigger."
          description: It waits in the pod's spool, and is lost if the pod is deleted.

      - alert: KreplayJournalBehind
        expr: kreplay_journal_lag_seconds > 60
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} cannot write to Redis."
          description: Failures are still stored, but a pod that vanishes would leave no fixture.

      - alert: KreplayWorkerBehind
        expr: sum by (namespace) (kreplay_trigger_lag) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The worker in {{ $labels.namespace }} has had triggers waiting for 15 minutes."
          description: Verdicts come late. Triggers are kept on their topic meanwhile.

      - alert: KreplayWorkerCannotConsume
        expr: max by (namespace, pod) (kreplay_worker_in_group) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The worker {{ $labels.namespace }}/{{ $labels.pod }} cannot join its consumer group."
          description: It answers no triggers. They are kept on their topic meanwhile.

      - alert: KreplayWebhookFailing
        expr: sum by (namespace, pod) (increase(kreplay_webhooks_total{outcome="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} gave up on a notice to the webhook."
          description: Nobody may have heard of an incident or a verdict. Studio and `kreplay list` have them.

      - alert: KreplayWorkerDown
        expr: absent(kreplay_trigger_lag)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No worker is running.
          description: Incidents are still stored, but get no verdict.
