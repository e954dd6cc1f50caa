// The kinds of panel that the dashboards use. Each must be given a description and a unit.
import * as common from "@grafana/grafana-foundation-sdk/common";
import * as dashboard from "@grafana/grafana-foundation-sdk/dashboard";
import * as heatmap from "@grafana/grafana-foundation-sdk/heatmap";
import * as prometheus from "@grafana/grafana-foundation-sdk/prometheus";
import * as stat from "@grafana/grafana-foundation-sdk/stat";
import * as statetimeline from "@grafana/grafana-foundation-sdk/statetimeline";
import * as table from "@grafana/grafana-foundation-sdk/table";
import * as timeseries from "@grafana/grafana-foundation-sdk/timeseries";

import { perStep } from "./promql.js";

export const DATASOURCE = { type: "prometheus", uid: "${datasource}" };

/** Queries by their legends. */
type Series = Record<string, string>;

export type Unit = "s" | "bytes" | "Bps" | "short" | "ops" | "percentunit" | "none";

function queries(series: Series): prometheus.DataqueryBuilder[] {
  return Object.entries(series).map(([legend, expr], index) =>
    new prometheus.DataqueryBuilder()
      .refId(String.fromCharCode(65 + index))
      .datasource(DATASOURCE)
      .expr(expr)
      .legendFormat(legend)
      .range(),
  );
}

function colors(base: string, ...steps: dashboard.Threshold[]): dashboard.ThresholdsConfigBuilder {
  return new dashboard.ThresholdsConfigBuilder()
    .mode(dashboard.ThresholdsMode.Absolute)
    .steps([{ value: null, color: base }, ...steps]);
}

export function graph(title: string, description: string, unit: Unit, series: Series) {
  return new timeseries.PanelBuilder()
    .title(title)
    .description(description)
    .datasource(DATASOURCE)
    .targets(queries(series))
    .unit(unit)
    .min(0)
    .span(8)
    .height(8)
    .fillOpacity(10)
    .legend(
      new common.VizLegendOptionsBuilder()
        .showLegend(true)
        .displayMode(common.LegendDisplayMode.List)
        .placement(common.LegendPlacement.Bottom),
    )
    .tooltip(
      new common.VizTooltipOptionsBuilder()
        .mode(common.TooltipDisplayMode.Multi)
        .sort(common.SortOrder.Descending),
    );
}

/** For parts of a whole. */
export function stack(title: string, description: string, unit: Unit, series: Series) {
  return graph(title, description, unit, series)
    .fillOpacity(60)
    .stacking(new common.StackingConfigBuilder().mode(common.StackingMode.Normal).group("A"));
}

/** For events, counted with perStep. */
export function bars(title: string, description: string, unit: Unit, series: Series) {
  return stack(title, description, unit, series)
    .drawStyle(common.GraphDrawStyle.Bars)
    .maxDataPoints(120);
}

/** The present value, which turns red from `redFrom`. */
export function figure(title: string, description: string, unit: Unit, expr: string, redFrom?: number) {
  return new stat.PanelBuilder()
    .title(title)
    .description(description)
    .datasource(DATASOURCE)
    .targets(queries({ [title]: expr }).map((query) => query.instant()))
    .unit(unit)
    .noValue("n/a")
    .span(4)
    .height(4)
    .graphMode(common.BigValueGraphMode.None)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(["lastNotNull"]))
    .thresholds(
      redFrom === undefined ? colors("text") : colors("green", { value: redFrom, color: "red" }),
    );
}

/** The label of whichever series of a set is 1. */
export function word(title: string, description: string, label: string, set: string) {
  return figure(title, description, "none", set)
    .targets(queries({ [`{{${label}}}`]: `${set} == 1` }).map((query) => query.instant()))
    .textMode(common.BigValueTextMode.Name);
}

export function heatMap(title: string, description: string, histogram: string, ...matchers: string[]) {
  const buckets = `sum by (le) (${perStep(`${histogram}_bucket`, ...matchers)})`;
  return new heatmap.PanelBuilder()
    .title(title)
    .description(description)
    .datasource(DATASOURCE)
    .targets(
      queries({ "{{le}}": buckets }).map((query) => query.format(prometheus.PromQueryFormat.Heatmap)),
    )
    .span(8)
    .height(8)
    .maxDataPoints(120)
    .calculate(false)
    .yAxis(new heatmap.YAxisConfigBuilder().unit("s"))
    .filterValues(new heatmap.FilterValueRangeBuilder().le(1e-9))
    .color(
      new heatmap.HeatmapColorOptionsBuilder()
        .mode(heatmap.HeatmapColorMode.Scheme)
        .scheme("Oranges")
        .exponent(0.5)
        .steps(64),
    );
}

/** A lane for each series. `states` gives the name and colour of the values 0, 1, 2… */
export function lanes(title: string, description: string, series: Series, states: [string, string][]) {
  const options = Object.fromEntries(states.map(([text, color], index) => [index, { text, color, index }]));
  return new statetimeline.PanelBuilder()
    .title(title)
    .description(description)
    .datasource(DATASOURCE)
    .targets(queries(series))
    .unit("none")
    .span(8)
    .height(8)
    .mergeValues(true)
    .colorScheme(new dashboard.FieldColorBuilder().mode(dashboard.FieldColorModeId.Fixed))
    .showValue(common.VisibilityMode.Never)
    .mappings([{ type: dashboard.MappingType.ValueToText, options }]);
}

/** A row for each series, and a column for each of its labels. */
export function list(title: string, description: string, expr: string) {
  return new table.PanelBuilder()
    .title(title)
    .description(description)
    .datasource(DATASOURCE)
    .targets(
      queries({ "": expr }).map((query) => query.instant().format(prometheus.PromQueryFormat.Table)),
    )
    .unit("none")
    .noValue("None")
    .span(12)
    .height(8)
    .withTransformation({ id: "organize", options: { excludeByName: { Time: true, Value: true } } });
}
