import { api } from "../api.js";
import { h, replace } from "../dom.js";
import { live, refreshAll } from "../live.js";
import { card, empty, field, options, page, pill, table } from "../widgets.js";
import { diagram } from "./routing-diagram.js";

const KINDS = [["dm", "Direct message"], ["group", "Group"], ["channel", "Channel"]];
// The fields that only some channels have. A channel's `routeFields` says which.
const DETAILS = [
  ["guildId", "Server id"],
  ["roles", "Role ids"],
  ["teamId", "Workspace id"],
  ["parentId", "A thread's channel"],
  ["threadId", "Thread id"],
];

export default async function routing(signal) {
  const [{ accounts }, { channelTypes }] = await Promise.all([api.call("routing.list"), api.call("channels.status")]);
  const answer = h("div.stack", { role: "status" });
  let traced = null;

  async function trace(params) {
    try {
      traced = { ...params, ...(await api.call("routing.explain", params)) };
      replace(answer, verdict(traced));
    } catch (error) {
      traced = null;
      replace(answer, h("p.notice.bad", error.message));
    }
    refreshAll();
  }

  const load = async () => [await api.call("routing.list"), traced];
  const none = "There are no accounts and no bindings yet.";
  const render = ([map, traced]) => [
    card(null, map.accounts.length || map.bindings.length ? diagram(map, traced) : empty(none)),
    map.notes.map((note) => h("p.notice.warn", note)),
  ];
  return page(
    "Routing",
    "Which agent answers on which account. The most specific binding wins.",
    live(signal, load, render),
    card("Where would this message go?", h("div.stack", question(accounts, channelTypes, trace), answer)),
  );
}

function question(accounts, channelTypes, trace) {
  const unused = channelTypes.filter(({ id }) => !accounts.some((each) => each.channel === id));
  const places = [...accounts, ...unused.map(({ id }) => ({ channel: id, accountId: "default" }))];
  const account = h("select", options(places.map((each, n) => [n, `${each.channel}/${each.accountId}`])));
  const kind = h("select", options(KINDS));
  const peer = h("input", { autocapitalize: "off" });
  const details = DETAILS.map(([name, label]) => {
    const input = h("input", { autocapitalize: "off" });
    return { name, input, element: field(label, input) };
  });

  account.onchange = () => {
    const type = channelTypes.find(({ id }) => id === places[account.value].channel);
    for (const each of details) each.element.hidden = !type.routeFields.includes(each.name);
  };
  account.onchange();

  function onsubmit(event) {
    event.preventDefault();
    const given = details.filter((each) => !each.element.hidden && each.input.value.trim());
    const params = Object.fromEntries(given.map((each) => [each.name, each.input.value]));
    params.roles = params.roles?.match(/[^\s,]+/g) ?? [];
    if (peer.value.trim()) params.peer = { kind: kind.value, id: peer.value };
    trace({ ...places[account.value], ...params });
  }

  const basics = [field("Account", account), field("Kind of chat", kind), field("Sender or chat id", peer)];
  return h("form.fields", { onsubmit }, basics, details.map((each) => each.element), h("button.primary", "Trace it"));
}

function verdict({ agentId, sessionKey, matchedBy, binding, bindings, parked }) {
  const cause = binding === null ? "as no binding matches" : `by bindings[${binding}] (${matchedBy})`;
  const cells = (each) => [
    [h("code", each.match), ` → ${each.agentId}`],
    [each.won ? pill("won", "good") : pill("lost"), " ", each.reason],
  ];
  return [
    parked
      ? h("p.notice.bad", `Parked: ${parked}.`)
      : h("p.notice.good", "To ", h("b", agentId), ", in the session ", h("code", sessionKey), `, ${cause}.`),
    bindings.length > 0 && table(["Binding", "Result"], bindings.map(cells)),
  ];
}
