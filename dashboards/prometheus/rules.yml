# Cowbell's alerts. Each has a section in alerts.md, and its tests are in tests/.
#
# Every host may have a target called redis://127.0.0.1:6379, so series are matched on all their
# labels but the named ones. That also keeps the labels that you add to a job.
groups:
  - name: cowbell-saves
    rules:
      # Subtract first: increase() extrapolates each series in its own way, so the difference of two
      # increases can be positive without a slow fork.
      - record: cowbell:slow_forks:total
        expr: |
          cowbell_fork_duration_seconds_count
            - ignoring (le) cowbell_fork_duration_seconds_bucket{le="0.1"}

      - alert: CowbellForkStall
        expr: |
          increase(cowbell:slow_forks:total[5m]) > 0
          # A fork before the agent's first scrape.
          or (cowbell:slow_forks:total > 0
            and on (job, instance) time() - cowbell_agent_start_time_seconds < 300)
          # Without the probe, only the latest fork is known.
          or (redis_latest_fork_seconds > 0.1 and changes(redis_latest_fork_seconds[5m]) > 0
            unless cowbell:slow_forks:total)
        labels: {severity: critical}
        annotations:
          summary: >-
            A fork froze {{ $labels.target }} on {{ $labels.instance }} for over 100 ms
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellforkstall

      - alert: CowbellNextSaveWillNotFit
        expr: |
          cowbell_forecast_fits == 0
          # A server that never forks needs no room for it.
          and (cowbell_save_scheduled == 1 or redis_aof_enabled == 1 or redis_connected_slaves > 0
            or time() - cowbell_last_save_timestamp_seconds < 2 * 86400)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            The next save of {{ $labels.target }} on {{ $labels.instance }} needs more memory than
            is free
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellnextsavewillnotfit

      - alert: CowbellHarmfulHugePages
        expr: cowbell_thp_harmful == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Huge-page settings multiply what a save of {{ $labels.target }} on {{ $labels.instance
            }} copies
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellharmfulhugepages

      - alert: CowbellCopyAmplification
        expr: |
          cowbell_thp_amplification_ratio > 8
          and cowbell_last_save_extra_memory_bytes > 64 * 1024 * 1024
        labels: {severity: warning}
        annotations:
          summary: >-
            The last save of {{ $labels.target }} on {{ $labels.instance }} copied {{ $value |
            printf "%.0f" }} times the pages that were written
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellcopyamplification

      - alert: CowbellSaveFailed
        expr: |
          redis_rdb_last_bgsave_status == 0
          or (redis_aof_last_bgrewrite_status == 0 and redis_aof_enabled == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            The last snapshot or AOF rewrite of {{ $labels.target }} on {{ $labels.instance }}
            failed
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellsavefailed

      - alert: CowbellSaveAbandoned
        expr: increase(cowbell_saves_abandoned_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} gave up a save
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellsaveabandoned

      - alert: CowbellSaveOverdue
        expr: |
          cowbell_save_overdue_seconds > 0
          unless ignoring (kind) cowbell_save_in_progress{kind="rdb"} == 1
          # Snapshots shorter than the scrape interval are seen only by their effect.
          unless changes(redis_rdb_last_save_timestamp_seconds[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            A snapshot of {{ $labels.target }} on {{ $labels.instance }} fell due {{ $value |
            humanizeDuration }} ago
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellsaveoverdue

      - alert: CowbellSaveHung
        expr: cowbell_save_no_progress_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: >-
            The save child of {{ $labels.target }} on {{ $labels.instance }} has made no progress
            for {{ $value | humanizeDuration }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellsavehung

  - name: cowbell-memory
    rules:
      - record: cowbell:keys:sum
        expr: sum without (db) (redis_db_keys)

      - record: cowbell:evicted_keys:increase5m
        expr: increase(redis_evicted_keys_total[5m])

      - alert: CowbellEvictionStorm
        expr: |
          cowbell:evicted_keys:increase5m > 1000
          and cowbell:evicted_keys:increase5m > 0.25 * max_over_time(cowbell:keys:sum[5m])
          # Some caches always turn over this fast.
          unless cowbell:evicted_keys:increase5m
            < 3 * avg_over_time(cowbell:evicted_keys:increase5m[6h] offset 5m)
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} evicted {{ $value | humanize }} keys in 5
            minutes
          description: >-
            {{ $server := printf "{instance=%q,target=%q}" $labels.instance $labels.target -}}
            {{ $ongoing := printf "cowbell_eviction_storm_ongoing%s == 1" $server -}}
            {{ $ended := printf "increase(cowbell_eviction_storms_total%s[10m]) > 0" $server -}}
            {{ range printf "%s or %s" $ongoing $ended | query }}Cause: {{ .Labels.cause }}.
            {{ end }}`cowbell report` names the clients and the keys.
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellevictionstorm

      - alert: CowbellExpiryBacklog
        expr: |
          (cowbell_overdue_keys > 1000 and cowbell_overdue_keys > 0.1 * cowbell:keys:sum)
          # Redis and Valkey report only the due share of their samples.
          or (redis_expired_stale_percentage > 25
            and increase(redis_expired_time_cap_reached_total[5m]) > 0
            unless cowbell_overdue_keys)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Keys of {{ $labels.target }} on {{ $labels.instance }} fall due faster than they are
            removed
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellexpirybacklog

      - alert: CowbellNothingLeftToEvict
        expr: |
          cowbell_memory_used_ratio > 0.9
          and (cowbell_evictable_keys_ratio < 0.05
            or (cowbell_evictable_keys_ratio < 0.5
              and predict_linear(cowbell_evictable_keys_ratio[15m], 1800) < 0))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} is nearly full and is running out of keys
            that it may evict
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellnothinglefttoevict

  - name: cowbell-disk-and-replication
    rules:
      - alert: CowbellSlowFsync
        expr: |
          # Both sides must have the same labels, or the wait starts again when the sides change.
          max without (file) (rate(cowbell_fsync_duration_seconds_sum{file="aof"}[5m])
            / rate(cowbell_fsync_duration_seconds_count{file="aof"}[5m])) > 0.5
          or increase(redis_aof_delayed_fsync[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            The disk is too slow for the AOF of {{ $labels.target }} on {{ $labels.instance }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellslowfsync

      - alert: CowbellStuckFsync
        expr: cowbell_fsync_in_flight_seconds > 30
        labels: {severity: critical}
        annotations:
          summary: >-
            A sync of {{ $labels.target }} on {{ $labels.instance }} has not returned for {{ $value
            | humanizeDuration }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellstuckfsync

      - alert: CowbellAofWriteFailed
        expr: redis_aof_last_write_status == 0 and redis_aof_enabled == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} cannot write its AOF and refuses writes
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellaofwritefailed

      - alert: CowbellFullSyncLoop
        expr: cowbell_full_sync_loop == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            Replicas of {{ $labels.target }} on {{ $labels.instance }} keep needing full syncs
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellfullsyncloop

  - name: cowbell-topology
    rules:
      - alert: CowbellReplicationLinkDown
        expr: |
          redis_master_link_up == 0
          unless redis_master_sync_in_progress == 1
          unless ignoring (master_host, master_port) cowbell_master_link_stopped == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} has lost its link to {{
            $labels.master_host }}:{{ $labels.master_port }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellreplicationlinkdown

      - alert: CowbellReplicationStopped
        expr: cowbell_master_link_stopped == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} has stopped following its primary, and
            cannot recover
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellreplicationstopped

      - alert: CowbellSnapshotKept
        expr: |
          cowbell_kept_snapshots > 0
          and time() - cowbell_last_kept_snapshot_timestamp_seconds < 3600
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} set a snapshot aside, and may serve the
            wrong data
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellsnapshotkept

      - alert: CowbellClusterDown
        expr: redis_cluster_state == 0 and redis_cluster_slots_assigned > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} finds its cluster down
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellclusterdown

      - alert: CowbellNoPrimary
        expr: min without (master_address, master_status) (redis_sentinel_master_status) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: >-
            The Sentinel {{ $labels.target }} on {{ $labels.instance }} has no primary for {{
            $labels.master_name }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellnoprimary

      - alert: CowbellSentinelNoQuorum
        expr: min without (message) (redis_sentinel_master_ckquorum_status) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            The Sentinel {{ $labels.target }} on {{ $labels.instance }} could not fail over {{
            $labels.master_name }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellsentinelnoquorum

  - name: cowbell-clients
    rules:
      - alert: CowbellConnectionsRejected
        expr: increase(redis_rejected_connections_total[2m]) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} is rejecting connections
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellconnectionsrejected

      - alert: CowbellOomReplies
        expr: increase(cowbell_oom_errors_total[2m]) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} is refusing writes for lack of memory
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbelloomreplies

      - alert: CowbellStallsRecur
        expr: |
          increase(cowbell_stalls_total[10m]) >= 5
          and increase(cowbell_stall_seconds_total[10m]) >= 1
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} keeps stalling: {{ $labels.cause }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellstallsrecur

  - name: cowbell-availability
    rules:
      - alert: CowbellServerStalled
        expr: cowbell_target_state{state="stalled"} == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.target }} on {{ $labels.instance }} is running but does not answer
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellserverstalled

      - alert: CowbellServerDown
        expr: |
          # A container or a server started by hand that was only discovered may end as it likes.
          cowbell_target_state{state="down"} == 1
            unless ignoring (state, origin) cowbell_target_origin{origin="discovered", unit=""}
          # A discovered unit that is still down when the agent forgets it.
          or last_over_time(cowbell_target_state{state="down", unit!=""}[1h]) == 1
            and ignoring (state, origin)
              last_over_time(cowbell_target_origin{origin="discovered"}[1h])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            The agent cannot connect to {{ $labels.target }} on {{ $labels.instance }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellserverdown

      - alert: CowbellServerUnreadable
        expr: |
          # redis_up is absent for a discovered server that the agent was given no login for.
          cowbell_target_state{state="no_access"} == 1 and ignoring (state) redis_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            The agent cannot read the INFO of {{ $labels.target }} on {{ $labels.instance }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellserverunreadable

      - alert: CowbellReloadFailed
        expr: cowbell_config_last_reload_successful == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            The agent at {{ $labels.instance }} refused its new configuration
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellreloadfailed

      - alert: CowbellAgentDown
        expr: up{job=~"cowbell.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            Prometheus cannot scrape the agent at {{ $labels.instance }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellagentdown

      - alert: CowbellProbeLost
        expr: |
          max without (mechanism) (cowbell_probe_attached) == 0
          # A probe that this host never had is a choice, not a loss.
          and max without (mechanism) (max_over_time(cowbell_probe_attached[1d])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.probe }} probe on {{ $labels.instance }} is no longer attached
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellprobelost

      - alert: CowbellProcessLost
        expr: |
          cowbell_target_process_found == 0
          and max_over_time(cowbell_target_process_found[1d]) == 1
          and ignoring (state) cowbell_target_state{state="up"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The agent no longer finds the process of {{ $labels.target }} on {{ $labels.instance }}
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellprocesslost

      - alert: CowbellProbeEventsLost
        expr: increase(cowbell_probe_lost_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The probes on {{ $labels.instance }} keep losing events
          runbook: /usr/share/doc/cowbell-agent/alerts.md#cowbellprobeeventslost
