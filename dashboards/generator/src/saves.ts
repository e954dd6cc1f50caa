import { page } from "./frame.js";
import { bars, figure, graph, heatMap, lanes, word } from "./panels.js";
import { HOST, of, perStep, rate } from "./promql.js";

export const saves = page({
  uid: "cowbell-saves",
  title: "Saves and stalls",
  description: "What one server's saves cost in the kernel, and why its clients waited.",
  servers: "one",
  rows: {
    "Latest save": [
      figure("Began", "How long ago the latest finished save began.", "s",
        `time() - ${of("cowbell_last_save_timestamp_seconds")}`),
      figure("Duration", "From the fork to the child's exit.", "s", of("cowbell_last_save_duration_seconds")),
      figure("Fork", "No command runs during a fork.", "s", of("cowbell_last_save_fork_seconds"), 0.1),
      figure("Extra memory", "The most memory that the save added.", "bytes",
        of("cowbell_last_save_extra_memory_bytes")),
      figure("Amplification", "Bytes copied for each byte of pages written. 1 means none; 512 is the worst.", "none",
        of("cowbell_thp_amplification_ratio"), 8).decimals(1),
      word("Huge pages", "The host's mode for transparent huge pages.", "mode", `cowbell_thp_mode{${HOST}}`),
    ],
    Stalls: [
      bars("Stall time by cause", "How long the command thread kept clients waiting. `cowbell report` lists each stall.",
        "s", { "{{cause}}": perStep("cowbell_stall_seconds_total") }).span(12),
      bars("Stalls by cause", "How often it did.", "short", { "{{cause}}": perStep("cowbell_stalls_total") }).span(12),
    ],
    Fork: [
      heatMap("Fork time", "Each fork, timed in the kernel.", "cowbell_fork_duration_seconds"),
      bars("Where forks spend their time",
        "Copying page tables shrinks with huge pages. The rest is descriptors, reclaim and waiting for a CPU.", "s", {
          "copying page tables": perStep("cowbell_fork_page_table_copy_seconds_sum"),
          "the rest": `clamp_min(${perStep("cowbell_fork_duration_seconds_sum")} - ${perStep("cowbell_fork_page_table_copy_seconds_sum")}, 0)`,
        }),
      graph("Page tables", "Fork time follows the entries in these.", "bytes",
        { "page tables": of("cowbell_page_table_bytes") }),
    ],
    "Copy-on-write": [
      graph("Bytes copied", "Memory duplicated because the server wrote to pages that a child shared.", "Bps", {
        "by faults": rate("cowbell_cow_copied_bytes_total"),
        "by collapses": rate("cowbell_thp_collapse_copied_bytes_total"),
      }),
      heatMap("Fault time", "Each write fault that copied a page.", "cowbell_cow_fault_duration_seconds"),
      graph("Time in faults", "Share of the time that the server spent in those faults.", "percentunit",
        { "in faults": rate("cowbell_cow_fault_duration_seconds_sum") }),
    ],
    "Huge pages": [
      graph("Splits and collapses", "A write during a save splits a huge page. Unless it is rebuilt, the next fork is slower.",
        "ops", { splits: rate("cowbell_thp_splits_total"), collapses: rate("cowbell_thp_collapses_total") }),
      graph("Amplification", "Of the latest save. Above 1, huge pages are copied whole.", "none",
        { amplification: of("cowbell_thp_amplification_ratio") }),
      lanes("Verdict", "What this process can get on this kernel. `cowbell doctor` explains it.",
        { "{{verdict}}": `${of("cowbell_thp_verdict")} == 1` }, [["no", "transparent"], ["in force", "blue"]]),
    ],
    "The next save": [
      graph("Headroom", "The next save fits while its forecast is below every other line.", "bytes", {
        "forecast extra memory": of("cowbell_forecast_extra_memory_bytes"),
        "free in {{scope}}": of("cowbell_memory_headroom_bytes"),
      }),
      graph("Fork forecast", "The expected fork time of the next save, and that of the latest.", "s", {
        forecast: of("cowbell_forecast_fork_seconds"),
        latest: of("cowbell_last_save_fork_seconds"),
      }),
      graph("Unsaved changes", "Writes since the latest snapshot. Without the AOF, a crash loses them.", "short",
        { changes: of("redis_rdb_changes_since_last_save") }),
    ],
    Children: [
      bars("Saves ended", "By kind and outcome. Only those that occurred are shown.", "short",
        { "{{kind}} {{outcome}}": `${perStep("cowbell_saves_total")} > 0` }).span(12),
      graph("Running child", "A child whose time without progress grows is stopped, or waits for a disk or a replica.", "s", {
        age: of("cowbell_save_running_seconds"),
        "without progress": of("cowbell_save_no_progress_seconds"),
      }).span(12),
    ],
  },
});
