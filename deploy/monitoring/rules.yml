# Alerting rules for Prometheus. They expect a scrape job named orch, and `[metrics] prometheus_on = True`.
# docs/how-to/monitoring.md says how to use them, and `promtool test rules rules_test.yml` tests them.
groups:
  - name: orch
    rules:
      - alert: OrchUnreachable
        expr: max(up{job="orch"}) == 0 or absent(up{job="orch"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No web server of orch answers, or its database or the scrape's token has gone.

      - alert: OrchSchedulerDown
        expr: max(orch_scheduler_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler leads, so no task starts.

      - alert: OrchSchedulerStalled
        expr: max(orch_scheduler_stalled) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A scheduler leads, but work cannot move. `orch jobs check` says why.

      - alert: OrchTasksNotPickedUp
        expr: max(orch_oldest_queued_task_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A task has waited over ten minutes for a worker. `orch why` names its queue.

      - alert: OrchImportErrors
        expr: max(orch_import_errors) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Files that fail to import: {{ $value }}."

      - alert: OrchRunFailed
        expr: max by (dag_id) (increase(orch_run_results_total{state="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A run of {{ $labels.dag_id }} has failed.

      - alert: OrchRunsStartLate
        expr: |
          max by (dag_id) (increase(orch_schedule_delay_seconds_sum[1h]) / increase(orch_schedule_delay_seconds_count[1h]))
            > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Scheduled runs of {{ $labels.dag_id }} start over 15 minutes late.

      - alert: OrchPoolFull
        expr: |
          max by (pool) (orch_pool_scheduled_slots > 0 and orch_pool_occupied_slots >= orch_pool_slots and orch_pool_slots >= 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Tasks have waited for the pool {{ $labels.pool }} for half an hour.

      - alert: OrchExporterBehind
        expr: max(orch_export_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Results are not being counted, so the other rules may miss failures.

      - alert: OrchAlertsFailing
        expr: max(orch_failing_alerts) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A receiver does not take orch's own alerts. `orch status` says why.
