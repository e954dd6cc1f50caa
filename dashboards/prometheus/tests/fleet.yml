# Each check lists every alert that fires at that time.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: a dead link, and then a long sync
    interval: 1m
    input_series:
      - series: redis_master_link_up{instance="a", target="t", master_host="p", master_port="1"}
        values: 1x4 0x9 1x2
      - series: >-
          redis_master_sync_in_progress{instance="a", target="t",
          master_host="p", master_port="1"}
        values: 0x8 1x5 0x2
    promql_expr_test:
      - expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellReplicationLinkDown", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 12m, exp_samples: []}

  - name: a link that cannot recover
    interval: 1m
    input_series:
      - series: redis_master_link_up{instance="a", target="t", master_host="p", master_port="1"}
        values: 1x4 0x4 1x2
      - series: cowbell_master_link_stopped{instance="a", target="t"}
        values: 0x4 1x4 0x2
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 8m
        exp_samples: [{labels: '{alertname="CowbellReplicationStopped", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: a kept snapshot pages for an hour
    interval: 1m
    input_series:
      - series: cowbell_kept_snapshots{instance="a", target="t"}
        values: 0x4 1x70
      - series: cowbell_last_kept_snapshot_timestamp_seconds{instance="a", target="t"}
        values: _x5 300x70
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CowbellSnapshotKept", instance="a"}', value: 1}]
      - expr: *firing
        eval_time: 64m
        exp_samples: [{labels: '{alertname="CowbellSnapshotKept", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 66m, exp_samples: []}

  - name: a cluster that is down, but not one that has yet to be formed
    interval: 1m
    input_series:
      - series: redis_cluster_state{instance="a", target="t"}
        values: 0x3 1 0x4 1x2
      - series: redis_cluster_slots_assigned{instance="a", target="t"}
        values: 0x3 16384x8
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellClusterDown", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: no primary, while the status label changes
    interval: 1m
    input_series:
      - series: >-
          redis_sentinel_master_status{instance="a", target="t",
          master_name="m", master_status="ok"}
        values: 1x4 stale _x3 1x2
      - series: >-
          redis_sentinel_master_status{instance="a", target="t",
          master_name="m", master_status="sdown"}
        values: _x5 0 stale
      - series: >-
          redis_sentinel_master_status{instance="a", target="t",
          master_name="m", master_status="odown"}
        values: _x6 0x2 stale
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellNoPrimary", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: no quorum
    interval: 1m
    input_series:
      - series: >-
          redis_sentinel_master_ckquorum_status{instance="a", target="t",
          master_name="m", message="x"}
        values: 1x4 0x4 1x2
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellSentinelNoQuorum", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: rejected connections
    interval: 1m
    input_series:
      - series: redis_rejected_connections_total{instance="a", target="t"}
        values: 7x4 8x5
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CowbellConnectionsRejected", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 8m, exp_samples: []}

  - name: the first OOM reply
    interval: 1m
    input_series:
      - series: cowbell_oom_errors_total{instance="a", target="t"}
        values: 0x4 1x5
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="CowbellOomReplies", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 8m, exp_samples: []}

  - name: stalls that recur, but not many brief ones or one long one
    interval: 1m
    input_series:
      - series: cowbell_stalls_total{instance="a", target="t", cause="fork"}
        values: 0+1x10 10x15
      - series: cowbell_stall_seconds_total{instance="a", target="t", cause="fork"}
        values: 0+0.3x10 3x15
      - series: cowbell_stalls_total{instance="a", target="t", cause="cow"}
        values: 0+3x26
      - series: cowbell_stall_seconds_total{instance="a", target="t", cause="cow"}
        values: 0+0.04x26
      - series: cowbell_stalls_total{instance="a", target="t", cause="disk"}
        values: 0 1x25
      - series: cowbell_stall_seconds_total{instance="a", target="t", cause="disk"}
        values: 0 9x25
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - expr: *firing
        eval_time: 8m
        exp_samples: [{labels: '{alertname="CowbellStallsRecur", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 22m, exp_samples: []}

  - name: a wrong password, but not a discovered server without one
    interval: 1m
    input_series:
      - series: cowbell_target_state{instance="a", target="t", state="no_access"}
        values: 1x12
      - series: redis_up{instance="a", target="t"}
        values: _x5 0x4 stale
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellServerUnreadable", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 11m, exp_samples: []}

  - name: a reload that failed
    interval: 1m
    input_series:
      - series: cowbell_config_last_reload_successful{instance="a", target="t"}
        values: 1x4 0x4 1x2
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellReloadFailed", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: a discovered unit that ends and is forgotten
    interval: 1m
    input_series:
      - series: cowbell_target_state{instance="a", target="t", state="down", unit="u"}
        values: 0x4 1x4 stale
      - series: cowbell_target_origin{instance="a", target="t", origin="discovered", unit="u"}
        values: 1x9 stale
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellServerDown", instance="a"}', value: 1}]
      - expr: *firing
        eval_time: 60m
        exp_samples: [{labels: '{alertname="CowbellServerDown", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 71m, exp_samples: []}

  - name: a discovered container that ends
    interval: 1m
    input_series:
      - series: cowbell_target_state{instance="a", target="t", state="down", container="c"}
        values: 0x4 1x4 stale
      - series: cowbell_target_origin{instance="a", target="t", origin="discovered", container="c"}
        values: 1x9 stale
    promql_expr_test:
      - {expr: *firing, eval_time: 8m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: []}

  - name: a slow disk that the probe and the server show by turns
    interval: 1m
    input_series:
      - series: cowbell_fsync_duration_seconds_sum{instance="a", target="t", file="aof"}
        values: 0+60x5 300x25
      - series: cowbell_fsync_duration_seconds_count{instance="a", target="t", file="aof"}
        values: 0+60x30
      - series: redis_aof_delayed_fsync{instance="a", target="t"}
        values: 0x5 1+1x6 7x18
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="CowbellSlowFsync", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 25m, exp_samples: []}
