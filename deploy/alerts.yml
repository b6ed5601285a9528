# Example rules for Prometheus. docs/guides/monitoring.md has the scrape job that they expect.
# Every process reports the same figures, so the rules take `max`, never `sum`, over instances.
groups:
  - name: pulsegate
    rules:
      - alert: PulsegateDown
        expr: up{job="pulsegate"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the token."

      - alert: PulsegateRedisAway
        expr: pulsegate_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis, so it accepts no messages."

      - alert: PulsegateNoWorker
        expr: max(pulsegate_workers) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No process takes turns.

      - alert: PulsegateBotDown
        expr: max by (tenant, channel) (pulsegate_bot_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.tenant }}'s {{ $labels.channel }} bot is failing. Run `pulsegate status`."

      - alert: PulsegateMessagesFailing
        expr: max by (tenant) (increase(pulsegate_messages_total{state="failed"}[15m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} is apologising in place of answering. Run `pulsegate trace`."

      - alert: PulsegateDeadLetters
        expr: max by (tenant) (delta(pulsegate_dead_letters[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} gave up on a message. Run `pulsegate dead-letters`."

      - alert: PulsegateDeliveryStuck
        expr: max by (tenant) (pulsegate_outboxes_waiting) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} has had replies waiting for 15 minutes."

      - alert: PulsegateBacklog
        expr: max by (tenant) (pulsegate_sessions_waiting) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} has more conversations at once than gateway.tenant_slots."

      - alert: PulsegateSlowTurns
        expr: >
          histogram_quantile(0.9,
            max by (tenant, le) (rate(pulsegate_turn_seconds_bucket{purpose="chat"}[30m]))) > 60
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "One in ten of {{ $labels.tenant }}'s answers takes over a minute."

      - alert: PulsegateBudgetNearlySpent
        expr: max by (tenant, scope, span, unit) (pulsegate_budget_used_ratio) > 0.9
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }} has spent {{ $value | humanizePercentage }} of a {{ $labels.span }} cap."

      - alert: PulsegateConfigBroken
        expr: max by (tenant) (pulsegate_config_broken) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tenant }}'s file cannot be used. Run `pulsegate check`."
