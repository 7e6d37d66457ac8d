// The commands that a session's agent waits to be allowed to run.

import { api } from "../api.js";
import { h } from "../dom.js";
import { action } from "../widgets.js";

// Pending approvals by id. They are collected from the first chat on, so that changing views loses none.
const waiting = new Map();
api.on("exec.approval.requested", (approval) => waiting.set(approval.id, approval));
api.on("exec.approval.resolved", ({ id }) => waiting.delete(id));
api.on("offline", () => waiting.clear());

export function approvals(signal, key) {
  const element = h("div.approvals", { "aria-live": "assertive" });
  const show = () =>
    element.replaceChildren(...[...waiting.values()].filter((each) => each.request.sessionKey === key).map(question));
  for (const name of ["exec.approval.requested", "exec.approval.resolved", "offline"]) api.on(name, show, signal);
  show();
  return element;
}

function question({ id, request }) {
  const answer = (decision) => () => api.call("exec.approval.resolve", { id, decision });
  return h(
    "section.card.stack",
    h("p", `May the agent run this on the ${request.host ?? "gateway"}`, request.cwd && `, in ${unmasked(request.cwd)}`, "?"),
    h("pre", { tabindex: 0 }, unmasked(request.command)),
    h("div.buttons", action("Deny", id, answer("deny")), action("Allow once", id, answer("allow-once"), { primary: true })),
  );
}

// Nothing in a command may hide from the person who approves it, or turn its text around.
const unmasked = (text) =>
  text.replace(/[^\P{C}\n\t]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
