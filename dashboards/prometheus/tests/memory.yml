# Each check lists every alert that fires at that time.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: an eviction storm in a full cache, beside a larger cache on another host
    interval: 1m
    input_series:
      - series: redis_db_keys{instance="a", target="t", db="db0"}
        values: 6e5x60
      - series: redis_db_keys{instance="a", target="t", db="db1"}
        values: 4e5x60
      - series: redis_evicted_keys_total{instance="a", target="t"}
        values: 0+5000x29 345000+200000x4 1150000+5000x25
      - series: redis_db_keys{instance="b", target="t", db="db0"}
        values: 1e8x60
      - series: redis_evicted_keys_total{instance="b", target="t"}
        values: 0+200000x60
      - series: cowbell_eviction_storm_ongoing{instance="a", target="t", cause="write_burst"}
        values: 0x29 1x4 0x25
      - series: cowbell_eviction_storms_total{instance="a", target="t", cause="huge_value"}
        values: 1x60
      - series: cowbell_eviction_storms_total{instance="b", target="t", cause="lowered_limit"}
        values: 0x29 1x30
    alert_rule_test:
      - eval_time: 34m
        alertname: CowbellEvictionStorm
        exp_alerts:
          - exp_labels: {instance: a, target: t, severity: critical}
            exp_annotations:
              summary: t on a evicted 1M keys in 5 minutes
              description: "Cause: write_burst. `cowbell report` names the clients and the keys."
              runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellevictionstorm
    promql_expr_test:
      - expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 29m
        exp_samples: []
      - expr: *firing
        eval_time: 32m
        exp_samples: [{labels: '{alertname="CowbellEvictionStorm", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 41m, exp_samples: []}

  - name: a limit cut to a tenth
    interval: 1m
    input_series:
      - series: redis_db_keys{instance="a", target="t", db="db0"}
        values: 1e6x9 1e5x20
      - series: redis_evicted_keys_total{instance="a", target="t"}
        values: 0x9 9e5x20
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="CowbellEvictionStorm", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 16m, exp_samples: []}

  - name: a cache that always turns over quickly, once its habit is known
    interval: 1m
    input_series:
      - series: redis_db_keys{instance="a", target="t", db="db0"}
        values: 1e6x60
      - series: redis_evicted_keys_total{instance="a", target="t"}
        values: 0+100000x60
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - {expr: *firing, eval_time: 30m, exp_samples: []}
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: a tiny cache
    interval: 1m
    input_series:
      - series: redis_db_keys{instance="a", target="t", db="db0"}
        values: 100x30
      - series: redis_evicted_keys_total{instance="a", target="t"}
        values: 0x9 100+100x20
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: an expiry backlog on Cowbell
    interval: 1m
    input_series:
      - series: redis_db_keys{instance="a", target="t", db="db0"}
        values: 1e6x29
      - series: cowbell_overdue_keys{instance="a", target="t"}
        values: 10x4 3e5x14 10x9
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="CowbellExpiryBacklog", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: an expiry backlog on Redis
    interval: 1m
    input_series:
      - series: redis_expired_stale_percentage{instance="a", target="t"}
        values: 2x4 60x14 2x9
      - series: redis_expired_time_cap_reached_total{instance="a", target="t"}
        values: 0x4 600+600x14 9000x9
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="CowbellExpiryBacklog", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: the evictable share falls towards zero, which it would reach at 60m; the limit is raised at 50m
    interval: 1m
    input_series:
      - series: cowbell_memory_used_ratio{instance="a", target="t"}
        values: 1x49 0.5x9
      - series: cowbell_evictable_keys_ratio{instance="a", target="t"}
        values: 0.9-0.015x59
    promql_expr_test:
      - {expr: *firing, eval_time: 25m, exp_samples: []}
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="CowbellNothingLeftToEvict", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 50m, exp_samples: []}

  - name: a server that may not evict fills up
    interval: 1m
    input_series:
      - series: cowbell_memory_used_ratio{instance="a", target="t"}
        values: 0.8x4 0.95x4 0.6x4
      - series: cowbell_evictable_keys_ratio{instance="a", target="t"}
        values: 0x14
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellNothingLeftToEvict", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: a small but steady evictable share
    interval: 1m
    input_series:
      - series: cowbell_memory_used_ratio{instance="a", target="t"}
        values: 1x30
      - series: cowbell_evictable_keys_ratio{instance="a", target="t"}
        values: 0.2x30
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []
