// What every dashboard has: variables, annotations and links to the others.
import type * as cog from "@grafana/grafana-foundation-sdk/cog";
import * as dashboard from "@grafana/grafana-foundation-sdk/dashboard";

import { DATASOURCE } from "./panels.js";
import { HOST, matchExactly, of } from "./promql.js";

interface Page {
  uid: string;
  title: string;
  description: string;
  servers: "one" | "many";
  rows: Record<string, cog.Builder<dashboard.Panel>[]>;
}

function variable(name: string, label: string, series: string, many: boolean) {
  const builder = new dashboard.QueryVariableBuilder(name)
    .label(label)
    .datasource(DATASOURCE)
    .query(`label_values(${series}, ${name})`)
    .refresh(dashboard.VariableRefresh.OnTimeRangeChanged)
    .sort(dashboard.VariableSort.AlphabeticalAsc);
  // "All" is left as the list of values, since a pattern would match other exporters' instances.
  return many ? builder.multi(true).includeAll(true).current({ text: "All", value: "$__all" }) : builder;
}

/** Marks the times that a gauge has held, so an event between two scrapes is in its true place. */
function marks(name: string, color: string, timestamp: string, enable: boolean) {
  const annotation = new dashboard.AnnotationQueryBuilder()
    .name(name)
    .datasource(DATASOURCE)
    .enable(enable)
    .iconColor(color)
    .expr(`${of(timestamp)} * 1000`)
    .build();
  // The SDK has no setters for the Prometheus data source's own fields.
  const fields = { useValueForTime: true, titleFormat: name, textFormat: "{{target}} on {{instance}}" };
  return { build: () => ({ ...annotation, ...fields }) };
}

export function page({ uid, title, description, servers, rows }: Page): dashboard.Dashboard {
  const many = servers === "many";
  const builder = new dashboard.DashboardBuilder(`Cowbell / ${title}`)
    .uid(uid)
    .description(description)
    .tags(["cowbell"])
    .time({ from: "now-3h", to: "now" })
    .refresh("30s")
    .tooltip(dashboard.DashboardCursorSync.Crosshair)
    .withVariable(new dashboard.DatasourceVariableBuilder("datasource").label("Data source").type("prometheus"))
    .withVariable(variable("instance", "Agent", "cowbell_target_state", many))
    .withVariable(variable("target", "Server", `cowbell_target_state{${HOST}}`, many))
    // A whole fleet's marks would hide the graphs.
    .annotation(marks("Save", "blue", "cowbell_last_save_timestamp_seconds", !many))
    .annotation(marks("Start", "orange", "redis_start_time_seconds", !many))
    .link(
      new dashboard.DashboardLinkBuilder("Cowbell")
        .type(dashboard.DashboardLinkType.Dashboards)
        .tags(["cowbell"])
        .includeVars(true)
        .keepTime(true),
    );
  for (const [name, panels] of Object.entries(rows)) {
    builder.withRow(new dashboard.RowBuilder(name));
    panels.forEach((panel) => builder.withPanel(panel));
  }
  const built = builder.build();
  built.panels?.forEach((panel, index) => (panel.id = index + 1));
  return many ? built : matchExactly(built);
}
