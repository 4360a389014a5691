import { init } from "echarts";

export interface Bar {
  readonly label: string;
  /** Their time over ours. */
  readonly ratio: number;
  readonly isFloor: boolean;
}

const [INK, PEER, FLOOR] = ["#24292f", "#1f6feb", "#8c959f"];

/** An SVG with one bar for each comparison, and a line where the two sides are equally fast. */
export function chart(title: string, bars: readonly Bar[]): string {
  const drawing = init(null, null, { renderer: "svg", ssr: true, width: 860, height: 90 + 24 * bars.length });
  drawing.setOption({
    animation: false,
    backgroundColor: "#ffffff",
    title: { text: title, left: "center", top: 10, textStyle: { fontSize: 15, color: INK } },
    grid: { left: 340, right: 70, top: 48, bottom: 32 },
    xAxis: { type: "value", axisLabel: { formatter: "{value}×", color: INK } },
    // The ratios are a column at the right, where neither a bar nor the line can cross them.
    yAxis: [bars.map(({ label }) => label), bars.map(({ ratio }) => `${ratio.toFixed(2)}×`)].map((data, i) => ({
      type: "category",
      inverse: true,
      data,
      axisLabel: { color: INK, interval: 0, fontWeight: i === 0 ? "normal" : "bold" },
      axisTick: { show: false },
      axisLine: { show: i === 0 },
    })),
    series: {
      type: "bar",
      barWidth: 15,
      data: bars.map(({ ratio, isFloor }) => ({
        value: ratio.toFixed(2),
        itemStyle: { color: isFloor ? FLOOR : PEER },
      })),
      markLine: { symbol: "none", label: { show: false }, lineStyle: { color: INK }, data: [{ xAxis: 1 }] },
    },
  });
  const svg = drawing.renderToSVGString();
  drawing.dispose();
  return `${svg}\n`;
}
