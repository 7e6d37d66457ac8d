import { api } from "../api.js";
import { loadCredentials } from "../credentials.js";
import { h } from "../dom.js";
import { live } from "../live.js";
import { action, card, facts, page, pill, row, rows, when } from "../widgets.js";

export default function pairing(signal) {
  const load = () => Promise.all([api.call("pairing.list"), api.call("device.pair.list")]);
  const render = ([senders, devices]) => [
    card(
      "Waiting for approval",
      rows([...senders.requests.map(senderRequest), ...devices.pending.map(deviceRequest)], "Nobody is waiting."),
    ),
    card("Approved people", rows(senders.paired.map(sender), "Nobody. Those in allowFrom need no approval.")),
    card("Browsers and devices", rows(devices.paired.map(device), "None.")),
  ];
  const summary = "A stranger who writes is given a code. Names can be made up, so compare the code.";
  return page("Pairing", summary, live(signal, load, render));
}

function senderRequest({ channel, accountId, id, code, createdAt, meta }) {
  const approved = ({ role, notes }) => [`Approved ${id} as ${role}.`, ...notes].join(" ");
  const approve = () => api.call("pairing.approve", { channel, accountId, code }).then(approved);
  return row(
    [
      h("p.title", h("bdi", meta.name ?? id), pill(code)),
      facts(`${channel}/${accountId ?? "any"}`, id, meta.username && `@${meta.username}`, when(Date.parse(createdAt))),
    ],
    action("Approve", code, approve, { primary: true }),
  );
}

function sender({ channel, accountId, id }) {
  const revoked = ({ notes }) => [`${id} is no longer paired.`, ...notes].join(" ");
  const revoke = () => api.call("pairing.revoke", { channel, accountId, id }).then(revoked);
  const place = `${channel}/${accountId}`;
  const question = `Shut ${id} out of ${place}?`;
  return row([h("p.title", id), facts(place)], action("Revoke", `${place}/${id}`, revoke, { question }));
}

function deviceRequest(request) {
  const { requestId } = request;
  const answer = (method, done) => () => api.call(method, { requestId }).then(() => done);
  return row(
    [h("p.title", nameOf(request), pill("device")), about(request, request.ts)],
    action("Reject", requestId, answer("device.pair.reject", "Rejected.")),
    action("Approve", requestId, answer("device.pair.approve", "Approved."), { primary: true }),
  );
}

function device(paired) {
  const { deviceId } = paired;
  const isThis = deviceId === `browser-${loadCredentials()?.id}`;
  const remove = () => api.call("device.pair.remove", { deviceId }).then(() => "It is signed out.");
  return row(
    [h("p.title", nameOf(paired), isThis && pill("this one", "good")), about(paired, paired.approvedAtMs)],
    !isThis && action("Remove", deviceId, remove, { question: "Sign this device out?" }),
  );
}

const nameOf = (some) => h("bdi", some.displayName ?? some.clientId ?? "A device");
const about = (some, ms) =>
  facts(h("code", some.deviceId.slice(0, 16)), some.remoteIp, some.scopes?.join(", ") ?? some.role, when(ms));
