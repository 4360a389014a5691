import { init } from "echarts";
import type { Comparison } from "./comparisons.ts";

/** The README's column. */
const WIDTH = 830;
const ROW_HEIGHT = 25;
const HEADING_HEIGHT = 44;
const AXIS_HEIGHT = 26;
const INK = "#1f2328";
const FAINT = "#59636e";
const AHEAD = "#0969da";
const BEHIND = "#bc4c00";
const FLOOR = "#818b98";

interface Panel {
  readonly heading: string;
  readonly bars: readonly Comparison[];
  readonly top: number;
}

const heightOf = (bars: readonly Comparison[]): number => HEADING_HEIGHT + ROW_HEIGHT * bars.length + AXIS_HEIGHT;

/** A bar starts where both sides are equally fast, so that a small loss shows. */
function seriesOf({ bars }: Panel, index: number): object {
  return {
    type: "bar",
    xAxisIndex: index,
    yAxisIndex: 2 * index,
    barWidth: 15,
    data: bars.map(({ ratio, isFloor }) => ({
      value: ratio - 1,
      itemStyle: { color: isFloor ? FLOOR : ratio < 1 ? BEHIND : AHEAD },
      label: { show: true, position: ratio < 1 ? "left" : "right", formatter: ratio.toFixed(2) },
    })),
    label: { color: INK, fontSize: 13, fontWeight: "bold" },
  };
}

/** Our kernels at the left, and their peers at the right. */
function namesOf({ bars }: Panel, gridIndex: number): object[] {
  return [bars.map((it) => it.work), bars.map((it) => (it.isFloor ? "" : `vs ${it.peer}`))].map((data, side) => ({
    type: "category",
    gridIndex,
    inverse: true,
    data,
    axisLabel: { color: INK, fontSize: 13, interval: 0 },
    axisTick: { show: false },
    axisLine: { show: side === 0, lineStyle: { color: INK } },
  }));
}

/** An SVG with a bar for each comparison. It has a white ground of its own, and so reads on a dark page too. */
export function chart(comparisons: readonly Comparison[]): string {
  const rivals = comparisons.filter((it) => !it.isFloor);
  const floors = comparisons.filter((it) => it.isFloor);
  const panels: Panel[] = [
    { heading: "Times as fast as the strongest library timed, on an H100", bars: rivals, top: 0 },
    { heading: "Memory-bound kernels: their share of the memory floor's speed", bars: floors, top: heightOf(rivals) },
  ];
  const gains = comparisons.map((it) => it.ratio - 1);
  // The margin holds the longest bar's figure.
  const range = { min: Math.floor(5 * Math.min(...gains) - 0.6) / 5, max: Math.ceil(5 * Math.max(...gains) + 0.6) / 5 };
  const height = heightOf(rivals) + heightOf(floors) + 8;
  const drawing = init(null, null, { renderer: "svg", ssr: true, width: WIDTH, height });
  drawing.setOption({
    animation: false,
    backgroundColor: "#ffffff",
    title: panels.map(({ heading, top }) => ({
      text: heading,
      left: 12,
      top: top + 12,
      textStyle: { fontSize: 15, color: INK },
    })),
    grid: panels.map(({ bars, top }) => ({
      left: 215,
      right: 275,
      top: top + HEADING_HEIGHT,
      height: ROW_HEIGHT * bars.length,
      outerBoundsMode: "none",
    })),
    xAxis: panels.map((_, gridIndex) => ({
      type: "value",
      gridIndex,
      ...range,
      interval: 0.2,
      splitLine: { show: false },
      axisLabel: { color: FAINT, formatter: (gain: number) => (1 + gain).toFixed(1) },
    })),
    yAxis: panels.flatMap(namesOf),
    series: panels.map(seriesOf),
  });
  const svg = drawing.renderToSVGString();
  drawing.dispose();
  return `${svg}\n`;
}
