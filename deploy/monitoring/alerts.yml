# Prometheus alert rules; docs/monitoring.md explains them. Silence alone fires none.
groups:
  - name: nextclick-stream
    rules:
      - alert: NextclickNoWorker
        expr: absent(nextclick_lists_total)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker reports metrics.
          description: Start a worker with --port, or mend the scrape configuration.
      - alert: NextclickProcessDown
        expr: up == 0 and on (job, instance) count_over_time(nextclick_ready[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          description: Its log has the cause.
      - alert: NextclickNotReady
        expr: avg_over_time(nextclick_ready[5m]) < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready most of the time."
          description: Its /readyz names the cause.
      - alert: NextclickLagging
        expr: max by (job, topic) (nextclick_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Records of {{ $labels.topic }} have waited {{ $value | humanizeDuration }}."
          description: If the workers are ready and their CPU is full, add workers.
      - alert: NextclickSlowLists
        expr: |
          histogram_quantile(0.9, sum by (job, le) (rate(nextclick_click_to_list_seconds_bucket[5m]))) > 1
          and sum by (job) (increase(nextclick_click_to_list_seconds_count[5m])) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the lists come over a second after their click.
          description: With no lag, look at the producers' batching and clocks.
      - alert: NextclickManyRejects
        expr: |
          sum by (job) (increase(nextclick_events_total{outcome="rejected"}[10m]))
            / sum by (job) (increase(nextclick_events_total[10m])) > 0.05
          and sum by (job) (increase(nextclick_events_total{outcome="rejected"}[10m])) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the events are rejected."
          description: nextclick dead-letters shows the reasons, with examples.
      - alert: NextclickRecordsLost
        # A worker often finds a loss as it starts, so the first scrape never sees the counter at 0.
        expr: |
          increase(nextclick_lost_offsets_total[1h]) > 0
          or (nextclick_lost_offsets_total > 0 unless nextclick_lost_offsets_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "Kafka no longer has records of {{ $labels.topic }} that were needed."
          description: "The LOST lines in the log of {{ $labels.instance }} name them. Check the topic's retention."
      - alert: NextclickServerFaults
        expr: sum by (job, server) (increase(nextclick_faults_total[5m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Workers keep waiting out faults ({{ $labels.server }})."
          description: Their logs have the cause.
      - alert: NextclickRedisNearlyFull
        expr: max by (job, node) (nextclick_redis_memory_bytes / (nextclick_redis_memory_limit_bytes > 0)) > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} uses {{ $value | humanizePercentage }} of its maxmemory."
          description: Workers stop when it is full. Raise maxmemory, or add nodes.

  - name: nextclick-api
    rules:
      - alert: NextclickApiErrors
        expr: |
          sum by (job) (increase(nextclick_http_requests_total{route=~"/v1/.*", status=~"5.."}[5m]))
            / sum by (job) (increase(nextclick_http_requests_total{route=~"/v1/.*"}[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the API's requests fail."
          description: A 503 names the server that is away. The log has the cause of a 500.
      - alert: NextclickListsDegraded
        expr: sum by (job) (increase(nextclick_degraded_lists_total[5m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API answers without Redis, so its lists are not personal.
          description: nextclick status names the cause.
      - alert: NextclickApiBehind
        expr: avg_over_time(nextclick_api_behind[5m]) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot follow Kafka, so its lists may show items that are sold out."
          description: It still answers. Its log has the cause.

  - name: nextclick-model
    rules:
      - alert: NextclickModelNotLoading
        expr: nextclick_model_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load the current model version."
          description: It keeps the last good one. Its log has the cause; nextclick models rollback goes back.
      - alert: NextclickModelStale
        expr: |
          max(nextclick_model_age_seconds) > 7 * 86400
          and sum(increase(nextclick_events_total{outcome="accepted"}[1d])) > 1000
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Clicks keep coming, and the model is {{ $value | humanizeDuration }} old."
          description: Run nextclick train --every, or see why its versions are refused.
      - alert: NextclickHitRateFell
        expr: |
          sum by (job) (increase(nextclick_live_hits_total[1h]))
            / sum by (job) (increase(nextclick_live_judged_total[1h]))
          < 0.5 * sum by (job) (increase(nextclick_live_hits_total[1d] offset 1h))
            / sum by (job) (increase(nextclick_live_judged_total[1d] offset 1h))
          and sum by (job) (increase(nextclick_live_judged_total[1h])) > 1000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The live hit rate is {{ $value | humanizePercentage }}, under half of the last day's."
          description: If a new version caused it, run nextclick models rollback.
      - alert: NextclickTrainingFails
        expr: |
          sum by (job, instance) (increase(nextclick_training_runs_total{outcome=~"failed|refused"}[1d])) > 2.5
          unless on (job, instance) increase(nextclick_training_runs_total{outcome="released"}[1d]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: In a day, three training runs or more failed or were refused, and none was released.
          description: "The log of {{ $labels.instance }} has the cause."
      - alert: NextclickArchiveStalled
        expr: min_over_time(nextclick_archive_lag_records[30m]) > 0 and increase(nextclick_archived_events_total[30m]) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The archiver has records to read, and writes nothing.
          description: "The log of {{ $labels.instance }} has the cause."
