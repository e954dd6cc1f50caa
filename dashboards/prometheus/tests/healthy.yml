# No alert may fire at any time.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: a full LRU cache that restarts at 45m, and on another host a primary with no limit
    interval: 1m
    input_series:
      - series: up{instance="a", job="cowbell"}
        values: 1x90
      - series: cowbell_agent_start_time_seconds{instance="a"}
        values: 0x90
      - series: cowbell_probe_attached{instance="a", probe="fork", mechanism="tracepoint"}
        values: 1x90
      - series: cowbell_probe_lost_total{instance="a", kind="events"}
        values: 0x90
      - series: cowbell_target_state{instance="a", target="t", state="up"}
        values: 1x44 0 0 1x43
      - series: cowbell_target_state{instance="a", target="t", state="down"}
        values: 0x44 1 0x44
      - series: cowbell_target_state{instance="a", target="t", state="loading"}
        values: 0x45 1 0x43
      - series: cowbell_target_state{instance="a", target="t", state="stalled"}
        values: 0x90
      - series: cowbell_target_process_found{instance="a", target="t"}
        values: 1x44 0 1x44
      - series: cowbell_fork_duration_seconds_count{instance="a", target="t"}
        values: 0+1x90
      - series: cowbell_fork_duration_seconds_bucket{instance="a", target="t", le="0.1"}
        values: 0+1x90
      - series: cowbell_forecast_fits{instance="a", target="t"}
        values: 1x90
      - series: cowbell_thp_harmful{instance="a", target="t"}
        values: 0x90
      - series: cowbell_thp_amplification_ratio{instance="a", target="t"}
        values: 1x90
      - series: cowbell_last_save_extra_memory_bytes{instance="a", target="t"}
        values: 2e8x90
      - series: cowbell_save_no_progress_seconds{instance="a", target="t"}
        values: 0x90
      - series: cowbell_save_in_progress{instance="a", target="t", kind="rdb"}
        values: 0x90
      - series: cowbell_fsync_duration_seconds_sum{instance="a", target="t", file="aof"}
        values: 0+0.2x90
      - series: cowbell_fsync_duration_seconds_count{instance="a", target="t", file="aof"}
        values: 0+60x90
      - series: cowbell_fsync_in_flight_seconds{instance="a", target="t"}
        values: 0.003x90
      - series: redis_latest_fork_seconds{instance="a", target="t"}
        values: 0.004x44 stale 0.004x44
      - series: cowbell_save_scheduled{instance="a", target="t"}
        values: 1x44 stale 1x44
      - series: cowbell_save_overdue_seconds{instance="a", target="t"}
        values: 0x44 stale 0x44
      - series: cowbell_saves_abandoned_total{instance="a", target="t"}
        values: 0x44 stale 0x44
      - series: redis_rdb_last_bgsave_status{instance="a", target="t"}
        values: 1x44 stale 1x44
      - series: redis_aof_enabled{instance="a", target="t"}
        values: 1x44 stale 1x44
      - series: redis_aof_last_bgrewrite_status{instance="a", target="t"}
        values: 1x44 stale 1x44
      - series: redis_aof_last_write_status{instance="a", target="t"}
        values: 1x44 stale 1x44
      - series: redis_aof_delayed_fsync{instance="a", target="t"}
        values: 0x44 stale 0x44
      - series: redis_connected_slaves{instance="a", target="t"}
        values: 0x44 stale 0x44
      - series: cowbell_full_sync_loop{instance="a", target="t"}
        values: 0x44 stale 0x44
      - series: redis_db_keys{instance="a", target="t", db="db0"}
        values: 1e6x44 stale 1e6x44
      - series: cowbell_memory_used_ratio{instance="a", target="t"}
        values: 1x44 stale 1x44
      - series: cowbell_evictable_keys_ratio{instance="a", target="t"}
        values: 1x44 stale 1x44
      - series: cowbell_overdue_keys{instance="a", target="t"}
        values: 40x44 stale 40x44
      - series: redis_expired_stale_percentage{instance="a", target="t"}
        values: 3x44 stale 3x44
      - series: redis_expired_time_cap_reached_total{instance="a", target="t"}
        values: 0x44 stale 0x44
      - series: redis_evicted_keys_total{instance="a", target="t"}
        values: 9e8+20000x44 stale 0+20000x44
      - series: up{instance="b", job="cowbell"}
        values: 1x90
      - series: cowbell_target_state{instance="b", target="t", state="up"}
        values: 1x90
      - series: redis_db_keys{instance="b", target="t", db="db0"}
        values: 0+1000x90
      - series: redis_evicted_keys_total{instance="b", target="t"}
        values: 0x90
      - series: redis_memory_max_bytes{instance="b", target="t"}
        values: 0x90
      - series: redis_connected_slaves{instance="b", target="t"}
        values: 0x90
      - series: cowbell_overdue_keys{instance="b", target="t"}
        values: 0x90
      - series: cowbell_fsync_duration_seconds_sum{instance="b", target="t", file="aof"}
        values: 0x90
      - series: cowbell_fsync_duration_seconds_count{instance="b", target="t", file="aof"}
        values: 0x90
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[90m])
        eval_time: 90m
        exp_samples: []
