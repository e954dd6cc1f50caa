# Each check lists every alert that fires at that time.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: slow syncs, which the server also reports as delayed
    interval: 1m
    input_series:
      - series: cowbell_fsync_duration_seconds_sum{instance="a", target="t", file="aof"}
        values: 0+0.1x4 60+60x19 1200+0.1x15
      - series: cowbell_fsync_duration_seconds_count{instance="a", target="t", file="aof"}
        values: 0+60x4 270+30x19 900+60x15
      - series: redis_aof_delayed_fsync{instance="a", target="t"}
        values: 0x4 1+1x19 20x15
    promql_expr_test:
      - expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 22m
        exp_samples: [{labels: '{alertname="CowbellSlowFsync", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 31m, exp_samples: []}

  - name: slow syncs that only the probe sees
    interval: 1m
    input_series:
      - series: cowbell_fsync_duration_seconds_sum{instance="a", target="t", file="aof"}
        values: 0+0.1x4 60+60x19 1200+0.1x15
      - series: cowbell_fsync_duration_seconds_count{instance="a", target="t", file="aof"}
        values: 0+60x40
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 22m
        exp_samples: [{labels: '{alertname="CowbellSlowFsync", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 31m, exp_samples: []}

  - name: slow syncs on a server without probes
    interval: 1m
    input_series:
      - series: redis_aof_delayed_fsync{instance="a", target="t"}
        values: 0x4 1+1x19 20x15
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="CowbellSlowFsync", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 31m, exp_samples: []}

  - name: a stuck sync
    interval: 1m
    input_series:
      - series: cowbell_fsync_in_flight_seconds{instance="a", target="t"}
        values: 0x3 5+60x3 0x4
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CowbellStuckFsync", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 8m, exp_samples: []}

  - name: a full disk
    interval: 1m
    input_series:
      - series: redis_aof_last_write_status{instance="a", target="t"}
        values: 1x4 0x4 1x4
      - series: redis_aof_enabled{instance="a", target="t"}
        values: 1x14
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CowbellAofWriteFailed", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: a full-sync loop
    interval: 1m
    input_series:
      - series: cowbell_full_sync_loop{instance="a", target="t"}
        values: 0x4 1x4 0x4
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CowbellFullSyncLoop", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}
