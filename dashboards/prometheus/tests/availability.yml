# Each check lists every alert that fires at that time.
rule_files: [../rules.yml]
evaluation_interval: 1m
tests:
  - name: a stalled server
    interval: 1m
    input_series:
      - series: cowbell_target_state{instance="a", target="t", state="stalled"}
        values: 0x4 1x4 0x4
    promql_expr_test:
      - expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellServerStalled", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: a server that is down
    interval: 1m
    input_series:
      - series: cowbell_target_state{instance="a", target="t", state="down"}
        values: 0x4 1x4 0x4
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="CowbellServerDown", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: an agent that is down, beside another job
    interval: 1m
    input_series:
      - series: up{instance="a", job="cowbell"}
        values: 1x4 0x4 1x4
      - series: up{instance="a", job="node"}
        values: 0x14
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: []}
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="CowbellAgentDown", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 10m, exp_samples: []}

  - name: a probe that is lost, and comes back by another mechanism
    interval: 1m
    input_series:
      - series: cowbell_probe_attached{instance="a", probe="fork", mechanism="fentry"}
        values: 1x4 stale
      - series: cowbell_probe_attached{instance="a", probe="fork", mechanism="none"}
        values: _x5 0x9 stale
      - series: cowbell_probe_attached{instance="a", probe="fork", mechanism="tracepoint"}
        values: _x15 1x4
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="CowbellProbeLost", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 15m, exp_samples: []}

  - name: a process that the agent no longer finds
    interval: 1m
    input_series:
      - series: cowbell_target_process_found{instance="a", target="t"}
        values: 1x4 0x9 1x4
      - series: cowbell_target_state{instance="a", target="t", state="up"}
        values: 1x19
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="CowbellProcessLost", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 15m, exp_samples: []}

  - name: lost events
    interval: 1m
    input_series:
      - series: cowbell_probe_lost_total{instance="a", kind="events"}
        values: 0x4 9+9x19 180x20
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="CowbellProbeEventsLost", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 36m, exp_samples: []}

  - name: a probe and a process that this host never had
    interval: 1m
    input_series:
      - series: cowbell_probe_attached{instance="a", probe="fork", mechanism="none"}
        values: 0x30
      - series: cowbell_target_process_found{instance="a", target="t"}
        values: 0x30
      - series: cowbell_target_state{instance="a", target="t", state="up"}
        values: 1x30
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []
