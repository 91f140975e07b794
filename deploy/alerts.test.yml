# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a server that stays down alerts, and a restart does not
    interval: 1m
    input_series:
      - series: up{job="ziplake", instance="a"}
        values: 1 0x10
      - series: up{job="ziplake", instance="b"}
        values: 1 0 1x9
    alert_rule_test:
      - { eval_time: 2m, alertname: ZiplakeServerDown, exp_alerts: [] }
      - eval_time: 4m
        alertname: ZiplakeServerDown
        exp_alerts:
          - exp_labels: { severity: critical, job: ziplake, instance: a }
            exp_annotations:
              summary: >-
                Prometheus cannot scrape a.
                See that the server runs, and that the scrape has a token that reads everything.

  - name: figures that are old, or were never read, alert
    interval: 1m
    input_series:
      - series: up{job="ziplake", instance="a"}
        values: 1x20
      - series: ziplake_overview_age_seconds{job="ziplake", instance="a"}
        values: 0+60x20
      - series: up{job="ziplake", instance="b"}
        values: 1x20
      - series: up{job="ziplake", instance="c"}
        values: 1x20
      - series: ziplake_overview_age_seconds{job="ziplake", instance="c"}
        values: 1x20
      - series: up{job="ziplake", instance="d"}
        values: 0x20
    alert_rule_test:
      - { eval_time: 4m, alertname: ZiplakeOverviewStale, exp_alerts: [] }
      - eval_time: 6m
        alertname: ZiplakeOverviewStale
        exp_alerts:
          - exp_labels: { severity: critical, job: ziplake, instance: b }
            exp_annotations:
              summary: >-
                b cannot read its catalog or store, so its other figures are old.
                Its log has the cause.
      - eval_time: 12m
        alertname: ZiplakeOverviewStale
        exp_alerts:
          - exp_labels: { severity: critical, job: ziplake, instance: a }
            exp_annotations:
              summary: >-
                a cannot read its catalog or store, so its other figures are old.
                Its log has the cause.
          - exp_labels: { severity: critical, job: ziplake, instance: b }
            exp_annotations:
              summary: >-
                b cannot read its catalog or store, so its other figures are old.
                Its log has the cause.

  - name: no worker alerts once, however many servers see it
    interval: 1m
    input_series:
      - series: ziplake_worker_running{job="ziplake", instance="a"}
        values: 1x4 0x10
      - series: ziplake_worker_running{job="ziplake", instance="b"}
        values: 1x4 0x10
    alert_rule_test:
      - { eval_time: 8m, alertname: ZiplakeNoWorker, exp_alerts: [] }
      - eval_time: 11m
        alertname: ZiplakeNoWorker
        exp_alerts:
          - exp_labels: { severity: critical, job: ziplake }
            exp_annotations:
              summary: >-
                No worker runs, so nothing is zipped or compacted.
                Start `ziplake worker`, or `serve` without --no-worker.

  - name: a source that stays failed alerts, though another server stands by
    interval: 1m
    input_series:
      - series: ziplake_source_state{job="ziplake", instance="a", source="shop", state="failed"}
        values: 1x10
      - series: ziplake_source_state{job="ziplake", instance="b", source="shop", state="failed"}
        values: 0x10
      - series: ziplake_source_state{job="ziplake", instance="b", source="shop", state="standby"}
        values: 1x10
      - series: ziplake_source_state{job="ziplake", instance="a", source="crm", state="failed"}
        values: 1 1 0x8
    alert_rule_test:
      - { eval_time: 4m, alertname: ZiplakeSourceFailed, exp_alerts: [] }
      - eval_time: 6m
        alertname: ZiplakeSourceFailed
        exp_alerts:
          - exp_labels: { severity: critical, job: ziplake, source: shop }
            exp_annotations:
              summary: >-
                The source shop has failed.
                The console and /api/v1/sources give the cause; it goes on once that is mended.

  - name: a lag that lasts alerts, and one that is caught up does not
    interval: 1m
    input_series:
      - series: ziplake_source_lag_seconds{job="ziplake", instance="a", source="shop"}
        values: 0+60x30
      - series: ziplake_source_lag_seconds{job="ziplake", instance="a", source="crm"}
        values: 2000x5 1x24
    alert_rule_test:
      - { eval_time: 20m, alertname: ZiplakeSourceLagging, exp_alerts: [] }
      - eval_time: 27m
        alertname: ZiplakeSourceLagging
        exp_alerts:
          - exp_labels: { severity: warning, job: ziplake, source: shop }
            exp_annotations:
              summary: >-
                The source shop is over 15 minutes behind.
                See why in /api/v1/sources, before its topic or log drops unread events.

  - name: a checkpoint that stands still on every server alerts
    interval: 1m
    input_series:
      - series: ziplake_source_complete_timestamp_seconds{job="ziplake", instance="a", source="shop"}
        values: 0x30
      - series: ziplake_source_complete_timestamp_seconds{job="ziplake", instance="a", source="crm"}
        values: 0+60x30
      - series: ziplake_source_complete_timestamp_seconds{job="ziplake", instance="b", source="crm"}
        values: 0x30
    alert_rule_test:
      - { eval_time: 20m, alertname: ZiplakeSourceStalled, exp_alerts: [] }
      - eval_time: 27m
        alertname: ZiplakeSourceStalled
        exp_alerts:
          - exp_labels: { severity: warning, job: ziplake, source: shop }
            exp_annotations:
              summary: >-
                The source shop has no complete state from the last 15 minutes.
                See its state and its loads in /api/v1/sources.

  - name: a parked table alerts
    interval: 1m
    input_series:
      - series: ziplake_source_parked_tables{job="ziplake", instance="a", source="shop"}
        values: 2x10
      - series: ziplake_source_parked_tables{job="ziplake", instance="a", source="crm"}
        values: 0x10
    alert_rule_test:
      - { eval_time: 4m, alertname: ZiplakeTablesParked, exp_alerts: [] }
      - eval_time: 6m
        alertname: ZiplakeTablesParked
        exp_alerts:
          - exp_labels: { severity: critical, job: ziplake, source: shop }
            exp_annotations:
              summary: >-
                The source shop passes over the changes of parked tables.
                Mend the causes that `ziplake status` gives.

  - name: a large slot alerts only while it grows
    interval: 1m
    input_series:
      - series: ziplake_source_retained_bytes{job="ziplake", instance="a", source="shop"}
        values: 2e9+1e7x30
      - series: ziplake_source_retained_bytes{job="ziplake", instance="a", source="crm"}
        values: 5e9-1e7x30
      - series: ziplake_source_retained_bytes{job="ziplake", instance="a", source="small"}
        values: 0+1e6x30
    alert_rule_test:
      - { eval_time: 10m, alertname: ZiplakeSlotGrowing, exp_alerts: [] }
      - eval_time: 20m
        alertname: ZiplakeSlotGrowing
        exp_alerts:
          - exp_labels: { severity: warning, job: ziplake, source: shop }
            exp_annotations:
              summary: >-
                PostgreSQL keeps over 1 GiB of WAL for the source shop, and rising.
                Get it going, or end it with `sync --detach`.

  - name: an unreadable table alerts
    interval: 1m
    input_series:
      - series: ziplake_table_unreadable{job="ziplake", instance="a", table="shop.users"}
        values: 1x5
      - series: ziplake_table_unreadable{job="ziplake", instance="a", table="shop.orders"}
        values: 0x5
    alert_rule_test:
      - { eval_time: 1m, alertname: ZiplakeTableUnreadable, exp_alerts: [] }
      - eval_time: 3m
        alertname: ZiplakeTableUnreadable
        exp_alerts:
          - exp_labels: { severity: critical, job: ziplake, table: shop.users }
            exp_annotations:
              summary: >-
                shop.users cannot be read.
                `ziplake verify` says how to fix it.

  - name: a job alerts once it keeps failing
    interval: 1m
    input_series:
      - series: ziplake_job_failing{job="ziplake", instance="a", table="shop.users"}
        values: 1x15
      - series: ziplake_job_failing{job="ziplake", instance="b", table="shop.users"}
        values: 1x15
      - series: ziplake_job_failing{job="ziplake", instance="a", table="shop.orders"}
        values: 1x3 0x11
    alert_rule_test:
      - { eval_time: 9m, alertname: ZiplakeJobFailing, exp_alerts: [] }
      - eval_time: 11m
        alertname: ZiplakeJobFailing
        exp_alerts:
          - exp_labels: { severity: critical, job: ziplake, table: shop.users }
            exp_annotations:
              summary: >-
                The zip, flush or maintenance of shop.users keeps failing.
                `ziplake status` gives the error.

  - name: a zip that never comes alerts, and a stream's usual wait does not
    interval: 1m
    input_series:
      - series: ziplake_zip_lag_seconds{job="ziplake", instance="a", table="shop.users"}
        values: 0+60x20
      - series: ziplake_zip_lag_seconds{job="ziplake", instance="a", table="shop.orders"}
        values: 70x20
    alert_rule_test:
      - { eval_time: 14m, alertname: ZiplakeZipLagging, exp_alerts: [] }
      - eval_time: 17m
        alertname: ZiplakeZipLagging
        exp_alerts:
          - exp_labels: { severity: warning, job: ziplake, table: shop.users }
            exp_annotations:
              summary: >-
                Events of shop.users have waited over 10 minutes for a zip.
                Run `ziplake status`, and add a worker if none is failing.

  - name: new rejects alert for an hour, and old or cleared ones do not
    interval: 1m
    input_series:
      - series: ziplake_rejected_records{job="ziplake", instance="a", table="shop.users"}
        values: 0x9 3x80
      - series: ziplake_rejected_records{job="ziplake", instance="a", table="shop.orders"}
        values: 7x14 0x75
    alert_rule_test:
      - { eval_time: 9m, alertname: ZiplakeNewRejects, exp_alerts: [] }
      - eval_time: 20m
        alertname: ZiplakeNewRejects
        exp_alerts:
          - exp_labels: { severity: warning, job: ziplake, table: shop.users }
            exp_annotations:
              summary: >-
                shop.users has set bad records aside in the last hour.
                List them with `ziplake rejects`, then replay or clear them.
      - { eval_time: 80m, alertname: ZiplakeNewRejects, exp_alerts: [] }

  - name: new rejects alert after a clear, though there are fewer than before
    interval: 1m
    input_series:
      - series: ziplake_rejected_records{job="ziplake", instance="a", table="shop.users"}
        values: 9x4 0x4 1x10
    alert_rule_test:
      - { eval_time: 8m, alertname: ZiplakeNewRejects, exp_alerts: [] }
      - eval_time: 12m
        alertname: ZiplakeNewRejects
        exp_alerts:
          - exp_labels: { severity: warning, job: ziplake, table: shop.users }
            exp_annotations:
              summary: >-
                shop.users has set bad records aside in the last hour.
                List them with `ziplake rejects`, then replay or clear them.

  - name: an erasure alerts only when it does not end
    interval: 1m
    input_series:
      - series: ziplake_erasure_unfinished{job="ziplake", instance="a", table="shop.users"}
        values: 1x70
      - series: ziplake_erasure_unfinished{job="ziplake", instance="a", table="shop.orders"}
        values: 1x10 0x59
    alert_rule_test:
      - { eval_time: 50m, alertname: ZiplakeErasureUnfinished, exp_alerts: [] }
      - eval_time: 65m
        alertname: ZiplakeErasureUnfinished
        exp_alerts:
          - exp_labels: { severity: warning, job: ziplake, table: shop.users }
            exp_annotations:
              summary: >-
                An erasure from shop.users has not ended in an hour.
                Run `ziplake maintain` on it, which ends it or says why it cannot.
