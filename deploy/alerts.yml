# Prometheus's alert rules for `ziplake serve`. docs/guides/monitoring.md says how to load them.
# They expect the scrape job to be named ziplake. With several warehouses, give each one's targets a label of their own.
# The thresholds are starting points. After a change, run: promtool test rules deploy/alerts.test.yml
groups:
  - name: ziplake-server
    rules:
      - alert: ZiplakeServerDown
        expr: up{job="ziplake"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: >-
            Prometheus cannot scrape {{ $labels.instance }}.
            See that the server runs, and that the scrape has a token that reads everything.

      # A server that has never read them has no age, and none of the tables' figures either.
      - alert: ZiplakeOverviewStale
        expr: |
          ziplake_overview_age_seconds > 300
          or (up{job="ziplake"} == 1 unless on (job, instance) ziplake_overview_age_seconds)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.instance }} cannot read its catalog or store, so its other figures are old.
            Its log has the cause.

      - alert: ZiplakeNoWorker
        expr: max without (instance) (ziplake_worker_running) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            No worker runs, so nothing is zipped or compacted.
            Start `ziplake worker`, or `serve` without --no-worker.

  - name: ziplake-sources
    rules:
      - alert: ZiplakeSourceFailed
        expr: max without (instance, state) (ziplake_source_state{state="failed"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            The source {{ $labels.source }} has failed.
            The console and /api/v1/sources give the cause; it goes on once that is mended.

      # Keep this well under the retention of the topic or the binlog.
      - alert: ZiplakeSourceLagging
        expr: max without (instance) (ziplake_source_lag_seconds) > 900
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            The source {{ $labels.source }} is over 15 minutes behind.
            See why in /api/v1/sources, before its topic or log drops unread events.

      - alert: ZiplakeSourceStalled
        expr: time() - max without (instance) (ziplake_source_complete_timestamp_seconds) > 900
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            The source {{ $labels.source }} has no complete state from the last 15 minutes.
            See its state and its loads in /api/v1/sources.

      - alert: ZiplakeTablesParked
        expr: max without (instance) (ziplake_source_parked_tables) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            The source {{ $labels.source }} passes over the changes of parked tables.
            Mend the causes that `ziplake status` gives.

      # The figure stands still while ziplake cannot reach PostgreSQL, so watch the slot there too.
      - alert: ZiplakeSlotGrowing
        expr: |
          max without (instance) (
            ziplake_source_retained_bytes > 2 ^ 30 and delta(ziplake_source_retained_bytes[30m]) > 0
          )
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            PostgreSQL keeps over 1 GiB of WAL for the source {{ $labels.source }}, and rising.
            Get it going, or end it with `sync --detach`.

  - name: ziplake-tables
    rules:
      - alert: ZiplakeTableUnreadable
        expr: max without (instance) (ziplake_table_unreadable) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: >-
            {{ $labels.table }} cannot be read.
            `ziplake verify` says how to fix it.

      - alert: ZiplakeJobFailing
        expr: max without (instance) (ziplake_job_failing) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: >-
            The zip, flush or maintenance of {{ $labels.table }} keeps failing.
            `ziplake status` gives the error.

      # Keep this above the commit interval and ziplake.zip.max-delay together.
      - alert: ZiplakeZipLagging
        expr: max without (instance) (ziplake_zip_lag_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            Events of {{ $labels.table }} have waited over 10 minutes for a zip.
            Run `ziplake status`, and add a worker if none is failing.

      # The count falls with a replay or a clear, so it is held against its lowest of the hour.
      - alert: ZiplakeNewRejects
        expr: max without (instance) (ziplake_rejected_records - min_over_time(ziplake_rejected_records[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.table }} has set bad records aside in the last hour.
            List them with `ziplake rejects`, then replay or clear them.

      - alert: ZiplakeErasureUnfinished
        expr: max without (instance) (ziplake_erasure_unfinished) == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: >-
            An erasure from {{ $labels.table }} has not ended in an hour.
            Run `ziplake maintain` on it, which ends it or says why it cannot.
