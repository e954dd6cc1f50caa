# Each check lists every alert that fires at that time.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: three forks between two scrapes, of which the first ever is slow
    interval: 1m
    input_series:
      - series: cowbell_fork_duration_seconds_count{instance="a", target="t"}
        values: 0x9 3x20
      - series: cowbell_fork_duration_seconds_bucket{instance="a", target="t", le="0.1"}
        values: 0x9 2x20
      - series: redis_latest_fork_seconds{instance="a", target="t"}
        values: 0x9 0.002x20
      - series: cowbell_agent_start_time_seconds{instance="a"}
        values: 0x30
      - series: cowbell_fork_duration_seconds_count{instance="b", target="t"}
        values: 0+1x30
      - series: cowbell_fork_duration_seconds_bucket{instance="b", target="t", le="0.1"}
        values: 0+1x30
    promql_expr_test:
      - expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="CowbellForkStall", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 16m, exp_samples: []}

  - name: a slow fork before the agent's first scrape
    interval: 1m
    input_series:
      - series: cowbell_fork_duration_seconds_count{instance="a", target="t"}
        values: _x10 1x20
      - series: cowbell_fork_duration_seconds_bucket{instance="a", target="t", le="0.1"}
        values: _x10 0x20
      - series: cowbell_agent_start_time_seconds{instance="a"}
        values: _x10 590x20
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="CowbellForkStall", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 16m, exp_samples: []}

  - name: a slow fork on a server without probes
    interval: 1m
    input_series:
      - series: redis_latest_fork_seconds{instance="a", target="t"}
        values: 0.01x9 0.4x20
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="CowbellForkStall", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 16m, exp_samples: []}

  - name: an old slow fork, on an agent that is scraped for the first time
    interval: 1m
    input_series:
      - series: cowbell_fork_duration_seconds_count{instance="a", target="t"}
        values: _x10 7+1x20
      - series: cowbell_fork_duration_seconds_bucket{instance="a", target="t", le="0.1"}
        values: _x10 0+1x20
      - series: cowbell_agent_start_time_seconds{instance="a"}
        values: _x10 0x20
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: the next save will not fit
    interval: 1m
    input_series:
      - series: cowbell_forecast_fits{instance="a", target="t"}
        values: 1x4 0x14 1x9
      - series: cowbell_save_scheduled{instance="a", target="t"}
        values: 1x29
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="CowbellNextSaveWillNotFit", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: no room, on a server that never forks
    interval: 1m
    input_series:
      - series: cowbell_forecast_fits{instance="a", target="t"}
        values: 0x30
      - series: cowbell_save_scheduled{instance="a", target="t"}
        values: 0x30
      - series: redis_aof_enabled{instance="a", target="t"}
        values: 0x30
      - series: redis_connected_slaves{instance="a", target="t"}
        values: 0x30
      - series: cowbell_save_scheduled{instance="b", target="t"}
        values: 1x30
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: a harmful huge-page setting
    interval: 1m
    input_series:
      - series: cowbell_thp_harmful{instance="a", target="t"}
        values: 0x4 1x19 0x4
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="CowbellHarmfulHugePages", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: amplification, first of a tiny save and then of a large one
    interval: 1m
    input_series:
      - series: cowbell_thp_amplification_ratio{instance="a", target="t"}
        values: 400x9 1x4
      - series: cowbell_last_save_extra_memory_bytes{instance="a", target="t"}
        values: 4e6x4 9e8x9
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CowbellCopyAmplification", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: a failed snapshot
    interval: 1m
    input_series:
      - series: redis_rdb_last_bgsave_status{instance="a", target="t"}
        values: 1x4 0x4 1x4
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellSaveFailed", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: a failed rewrite, until the AOF is turned off
    interval: 1m
    input_series:
      - series: redis_aof_last_bgrewrite_status{instance="a", target="t"}
        values: 1x4 0x9
      - series: redis_aof_enabled{instance="a", target="t"}
        values: 1x9 0x4
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellSaveFailed", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: an abandoned save
    interval: 1m
    input_series:
      - series: cowbell_saves_abandoned_total{instance="a", target="t"}
        values: 0x4 1x40
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CowbellSaveAbandoned", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 36m, exp_samples: []}

  - name: an overdue snapshot
    interval: 1m
    input_series:
      - series: cowbell_save_overdue_seconds{instance="a", target="t"}
        values: 0x4 60+60x19 0x4
      - series: cowbell_save_in_progress{instance="a", target="t", kind="rdb"}
        values: 0x29
      - series: redis_rdb_last_save_timestamp_seconds{instance="a", target="t"}
        values: 0x24 1500x4
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="CowbellSaveOverdue", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: a long snapshot is not overdue
    interval: 1m
    input_series:
      - series: cowbell_save_overdue_seconds{instance="a", target="t"}
        values: 60+60x30
      - series: cowbell_save_in_progress{instance="a", target="t", kind="rdb"}
        values: 1x30
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: short snapshots that always fall due just before a scrape
    interval: 1m
    input_series:
      - series: cowbell_save_overdue_seconds{instance="a", target="t"}
        values: 1x30
      - series: redis_rdb_last_save_timestamp_seconds{instance="a", target="t"}
        values: 0+60x30
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: a stopped child, until the server ends it
    interval: 1m
    input_series:
      - series: cowbell_save_no_progress_seconds{instance="a", target="t"}
        values: 0x4 30+60x3 0x4
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellSaveHung", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 9m, exp_samples: []}
