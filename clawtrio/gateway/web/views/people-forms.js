// The dialogs of the People view, and the fields that Pairing and Setup share with them.

import { api } from "../api.js";
import { dialog, form, report, withConsent } from "../dialog.js";
import { h } from "../dom.js";
import { duration } from "../format.js";
import { action, field, options, toast } from "../widgets.js";

const ID_HINT = "A channel and an id, with a colon between. Sending /whoami shows a person theirs.";
const LOOPBACK = /^(127\.|localhost$|\[::1\]$)/;

export const nameOf = ({ name }) => h("bdi", name);

export const roleField = (chosen) =>
  field(
    "Role",
    h(
      "select",
      { name: "role" },
      options(
        [
          ["member", "Member: their own things, and the shared ones"],
          ["guest", "Guest: only their own chat"],
          ["owner", "Owner: everything, commands on this machine too"],
        ],
        chosen,
      ),
    ),
  );

const text = (name, more) => h("input", { name, autocomplete: "off", ...more });

/** A text box with suggestions. */
export function suggesting(name, pairs, more) {
  const list = h("datalist", { id: `${name}-suggestions` }, options(pairs));
  return [text(name, { list: list.id, ...more }), list];
}

export const zoneField = (value) =>
  field("Time zone", suggesting("timezone", Intl.supportedValuesOf("timeZone").map((zone) => [zone]), { value }));

function finish(shown, { person, notes }) {
  shown.close();
  if (notes.length) report(`${person.name} is saved`, notes);
  else toast(`${person.name} is saved.`);
}

export function addPerson() {
  const fields = [
    field("Name", text("name", { required: true })),
    field("Id", text("id", { required: true, autocapitalize: "none" })),
    h("p.quiet", ID_HINT, " Or let them write first, and approve them under Pairing."),
    roleField("member"),
  ];
  const add = async ({ name, id, role }) => finish(shown, await withConsent("people.add", { name, ids: [id], role }));
  const shown = dialog("Add a person", form("Add", fields, add));
}

export async function changePerson(one, everyone) {
  const who = { person: one.ids[0] };
  const { agents } = await api.call("agents.list");

  async function save({ name, role, timezone }) {
    const changes = [];
    const details = {
      name: name === one.name ? undefined : name,
      timezone: !timezone || timezone === one.timezone ? undefined : timezone,
    };
    if (details.name || details.timezone) changes.push(await api.call("people.set", { ...who, ...details }));
    if (role !== one.role) changes.push(await api.call("people.role", { ...who, role }));
    finish(shown, { person: changes.at(-1)?.person ?? one, notes: changes.flatMap((each) => each.notes) });
  }
  const change = async (method, params) => finish(shown, await withConsent(method, { ...who, ...params }));
  const unlink = (id, group) =>
    h("div.spread", h("code", id), action("Unlink", id, () => change("people.unlink", { id, group })));
  async function handOver({ agentId }) {
    const what = "The notes, files, attachments and browser logins";
    if (!confirm(`${what} of ${agentId} go to ${one.name}. Go on?`)) return;
    finish(shown, await api.call("people.hold", { ...who, agentId }));
  }

  const othersIds = everyone.flatMap((each) => (each === one ? [] : each.ids.map((id) => [id, each.name])));
  const unheld = agents.filter(({ id }) => !one.holds.includes(id)).map(({ id, name }) => [id, name ?? id]);
  const details = [
    field("Name", text("name", { value: one.name, required: true })),
    roleField(one.role),
    zoneField(one.timezone),
  ];
  const linking = [
    field("Another id of theirs", suggesting("id", othersIds, { required: true, autocapitalize: "none" })),
    h("p.quiet", ID_HINT),
  ];
  const shown = dialog(
    one.name,
    form("Save", details, save),
    h("hr"),
    one.ids.length > 1 && one.ids.map((id) => unlink(id, false)),
    one.groups.map((id) => unlink(id, true)),
    form("Link", linking, (values) => change("people.link", values)),
    unheld.length > 0 && [
      h("hr"),
      form("Hand over", field("Let them hold an agent", h("select", { name: "agentId" }, options(unheld))), handOver),
    ],
  );
}

/** A person's own link, or with nobody, one that gives full control. */
export async function giveLink(one, hasOpenedUp = false) {
  const { code, links, validMinutes } = await api.call("dashboard.code", { person: one?.ids[0] });
  // The address that this page was opened at also works through a proxy.
  const here = `${location.origin}${location.pathname}#code=${code}`;
  const elsewhere = LOOPBACK.test(location.hostname) ? links.slice(1) : [here];
  const box = (link) => field("Link", h("input", { value: link, readonly: true, onfocus: ({ target }) => target.select() }));
  async function openUp() {
    const { hash } = await api.call("config.get");
    await api.call("config.patch", { raw: JSON.stringify({ gateway: { bind: "lan" } }), baseHash: hash });
    shown.close();
    await giveLink(one, true);
  }
  const question = "Every device on this network can then reach the sign-in page, over plain HTTP. Go on?";
  const shown = dialog(
    one ? `A link for ${one.name}` : "A link for another browser of yours",
    h(
      "p",
      one ? "It opens only their own chats, notes and reminders." : "It gives full control, as this browser has.",
      ` It works once, for ${duration(validMinutes * 60_000)}.`,
      one && " Do not try it in this browser: that would sign you out.",
    ),
    (elsewhere.length ? elsewhere : [here]).map(box),
    !elsewhere.length && [
      h("p.notice.warn", "It opens only on this machine, since the gateway is closed to the network."),
      hasOpenedUp
        ? h("p", "Opening it did not help. The gateway was started with --bind, or this machine has no network address.")
        : h("div.buttons", action("Open it to the home network", "bind", openUp, { question })),
    ],
  );
}
