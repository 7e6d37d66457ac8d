import { api } from "../api.js";
import { h } from "../dom.js";
import { compact, count, dollars } from "../format.js";
import { live, refreshAll } from "../live.js";
import { card, empty, field, options, page, pill, table } from "../widgets.js";
import { chart, COLOURS } from "./usage-chart.js";

const PERIODS = [["7", "7 days"], ["30", "30 days"], ["90", "90 days"]];
const BUDGETS = { dailyTokens: "tokens a day", dailyUsd: "a day", monthlyUsd: "a month" };
const MAX_ROWS = 100;

export default function usage(signal) {
  const period = h("select", { onchange: refreshAll }, options(PERIODS, "30"));
  const measure = h("select", { onchange: refreshAll }, options([["tokens", "Tokens"], ["usd", "Cost"]]));
  async function load() {
    const days = Number(period.value);
    const report = await api.call("usage.report", { days });
    const ofAgent = async ({ name }) => ({
      name,
      days: (await api.call("usage.report", { days, agentId: name })).by.day,
    });
    const series = await Promise.all(report.by.agent.slice(0, COLOURS).map(ofAgent));
    return { report, series, days, measure: measure.value };
  }
  const controls = h("div.fields", field("Period", period), field("Chart", measure));
  return page("Usage", "Every model call, by agent, sender and day.", controls, live(signal, load, render));
}

function render({ report, series, days, measure }) {
  const { total, by, budgets } = report;
  const figure = (label, value) => h("div.card.figure", h("b", value), h("span.quiet", label));
  const sums = (heading, lines) => {
    const cells = (sum) => [sum.name || "(no sender)", count(sum.calls), count(sum.tokens), dollars(sum.usd)];
    const shown = table([heading, "Calls", "Tokens", "Cost"], lines.slice(0, MAX_ROWS).map(cells));
    return card(`By ${heading.toLowerCase()}`, h("div.numbers", shown));
  };
  return [
    h(
      "div.figures",
      figure("Cost", dollars(total.usd)),
      figure("Tokens", compact(total.tokens)),
      figure("Model calls", count(total.calls)),
    ),
    card("By agent and day", total.calls ? chart(report, series, days, measure) : empty("No model was called.")),
    budgets.length > 0 && card("Budgets", budgets.map(budget)),
    total.calls > 0 &&
      h(
        "div.columns",
        h("div.stack", sums("Agent", by.agent), sums("Sender", by.sender), sums("Model", by.model)),
        sums("Day", [...by.day].reverse()),
      ),
  ];
}

function budget({ agentId, sender, cap, spent, resetsOn }) {
  const format = cap.kind.endsWith("Usd") ? dollars : count;
  const whose = cap.perSender ? `${agentId}, ${sender || "each sender"}` : agentId;
  return h(
    "label.budget",
    { title: cap.setting },
    h("span.title", whose, spent >= cap.limit && pill("spent", "bad")),
    h("span.quiet", `${format(spent)} of ${format(cap.limit)} ${BUDGETS[cap.kind]}, resets ${resetsOn}`),
    h("progress", { value: spent, max: cap.limit }),
  );
}
