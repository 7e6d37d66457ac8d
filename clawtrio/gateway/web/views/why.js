import { api } from "../api.js";
import { h } from "../dom.js";
import { live, refreshAll } from "../live.js";
import { card, field, page, pill, rows, when, withCode } from "../widgets.js";

const LIMIT = 50;
const FILTERS = { sender: "Sender", chat: "Chat", channel: "Channel", agentId: "Agent" };
const TONES = {
  answered: "good",
  sent: "good",
  dropped: "bad",
  failed: "bad",
  parked: "bad",
  budget: "warn",
  retried: "warn",
  withheld: "warn",
};

export default function why(signal) {
  const inputs = Object.keys(FILTERS).map((name) => h("input", { name, type: "search", oninput: refreshAll }));
  async function load() {
    const given = inputs.map((input) => [input.name, input.value.trim() || undefined]);
    return (await api.call("why.list", { limit: LIMIT, ...Object.fromEntries(given) })).messages.reverse();
  }
  const none = "No such message is on record. If one was sent lately, it never reached the gateway: see Channels.";
  return page(
    "Why did it not reply?",
    `What became of the latest ${LIMIT} messages, step by step.`,
    h("div.fields", inputs.map((input) => field(FILTERS[input.name], input))),
    live(signal, load, (traces) => card(null, rows(traces.map(trace), none))),
  );
}

function trace({ id, source, steps }, position) {
  const [first, last] = [steps[0], steps.at(-1)];
  const step = ({ at, step, detail, setting }) =>
    h(
      "li",
      h("span.quiet", `+${((at - first.at) / 1000).toFixed(2)} s`),
      h("b", step),
      h("span", withCode(detail), setting && [" · see ", h("code", setting)]),
    );
  const summary = h("summary", h("bdi", heading(source)), pill(last.step, TONES[last.step]), when(first.at));
  const open = position === 0 || TONES[last.step] === "bad";
  return h("li.trace", h("details", { "data-key": id, open }, summary, h("ol.steps", steps.map(step))));
}

function heading({ origin, sessionKey, channel, accountId, chatId, senderId, username }) {
  if (!channel) return `${origin} · ${sessionKey}`;
  const place = chatId === senderId ? "" : ` in ${chatId}`;
  return `${channel}/${accountId} · ${senderId}${username ? ` (@${username})` : ""}${place}`;
}
