# Each rule is quiet at first, and then fires: `promtool test rules rules_test.yml`.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m  # One web server that answers is enough.
    input_series:
      - {series: 'up{job="orch",instance="a"}', values: '0x20'}
      - {series: 'up{job="orch",instance="b"}', values: '1x9 0x10'}
    alert_rule_test:
      - {alertname: OrchUnreachable, eval_time: 9m}
      - alertname: OrchUnreachable
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No web server of orch answers, or its database or the scrape's token has gone."

  - interval: 1m  # A takeover is no alarm.
    input_series:
      - {series: 'orch_scheduler_up', values: '1 0 1 1 0x10'}
    alert_rule_test:
      - {alertname: OrchSchedulerDown, eval_time: 2m}
      - alertname: OrchSchedulerDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No scheduler leads, so no task starts."

  - interval: 1m  # A stall must last.
    input_series:
      - {series: 'orch_scheduler_stalled', values: '0 1 0 0 1x10'}
    alert_rule_test:
      - {alertname: OrchSchedulerStalled, eval_time: 2m}
      - alertname: OrchSchedulerStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A scheduler leads, but work cannot move. `orch jobs check` says why."

  - interval: 1m  # A short wait is usual.
    input_series:
      - {series: 'orch_oldest_queued_task_seconds', values: '0+60x30'}
    alert_rule_test:
      - {alertname: OrchTasksNotPickedUp, eval_time: 10m}
      - alertname: OrchTasksNotPickedUp
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A task has waited over ten minutes for a worker. `orch why` names its queue."

  - interval: 1m  # A deploy may break a file for a moment.
    input_series:
      - {series: 'orch_import_errors', values: '1 1 0 2x20'}
    alert_rule_test:
      - {alertname: OrchImportErrors, eval_time: 11m}
      - alertname: OrchImportErrors
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Files that fail to import: 2."

  - interval: 1m  # Old failures and successes do not count.
    input_series:
      - {series: 'orch_run_results_total{dag_id="sales",state="failed"}', values: '0x9 1x10'}
      - {series: 'orch_run_results_total{dag_id="old",state="failed"}', values: '7x20'}
      - {series: 'orch_run_results_total{dag_id="old",state="success"}', values: '0+1x20'}
    alert_rule_test:
      - {alertname: OrchRunFailed, eval_time: 9m}
      - alertname: OrchRunFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, dag_id: sales}
            exp_annotations:
              summary: "A run of sales has failed."

  - interval: 1m  # Only the DAG that is late is named.
    input_series:
      - {series: 'orch_schedule_delay_seconds_sum{dag_id="sales"}', values: '0+1000x30'}
      - {series: 'orch_schedule_delay_seconds_count{dag_id="sales"}', values: '0+1x30'}
      - {series: 'orch_schedule_delay_seconds_sum{dag_id="prompt"}', values: '0+2x30'}
      - {series: 'orch_schedule_delay_seconds_count{dag_id="prompt"}', values: '0+1x30'}
    alert_rule_test:
      - {alertname: OrchRunsStartLate, eval_time: 10m}
      - alertname: OrchRunsStartLate
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, dag_id: sales}
            exp_annotations:
              summary: "Scheduled runs of sales start over 15 minutes late."

  - interval: 1m  # A pool without a limit is never full.
    input_series:
      - {series: 'orch_pool_slots{pool="narrow"}', values: '2+0x40'}
      - {series: 'orch_pool_occupied_slots{pool="narrow"}', values: '2+0x40'}
      - {series: 'orch_pool_scheduled_slots{pool="narrow"}', values: '5+0x40'}
      - {series: 'orch_pool_slots{pool="endless"}', values: '-1+0x40'}
      - {series: 'orch_pool_occupied_slots{pool="endless"}', values: '9+0x40'}
      - {series: 'orch_pool_scheduled_slots{pool="endless"}', values: '5+0x40'}
      - {series: 'orch_pool_slots{pool="just_full"}', values: '2+0x40'}
      - {series: 'orch_pool_occupied_slots{pool="just_full"}', values: '2+0x40'}
      - {series: 'orch_pool_scheduled_slots{pool="just_full"}', values: '0+0x40'}
    alert_rule_test:
      - {alertname: OrchPoolFull, eval_time: 20m}
      - alertname: OrchPoolFull
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, pool: narrow}
            exp_annotations:
              summary: "Tasks have waited for the pool narrow for half an hour."

  - interval: 1m  # A restart's backlog is no alarm.
    input_series:
      - {series: 'orch_export_lag_seconds', values: '0+60x20'}
    alert_rule_test:
      - {alertname: OrchExporterBehind, eval_time: 8m}
      - alertname: OrchExporterBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Results are not being counted, so the other rules may miss failures."

  - interval: 1m  # A receiver may be away for a moment.
    input_series:
      - {series: 'orch_failing_alerts', values: '0 2 0 1x15'}
    alert_rule_test:
      - {alertname: OrchAlertsFailing, eval_time: 9m}
      - alertname: OrchAlertsFailing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A receiver does not take orch's own alerts. `orch status` says why."
