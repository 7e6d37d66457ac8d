// Keeps a part of the page in step with the gateway, for as long as it is looked at.

import { api, Offline } from "./api.js";
import { h, replace } from "./dom.js";

const REFRESH_MS = 5000;
const changes = new EventTarget();

export const refreshAll = () => changes.dispatchEvent(new Event("change"));

/** Fill `target` with `render(await load())` now, after each action, and every few seconds while visible. */
export function live(signal, load, render, target = h("div.stack")) {
  let shown = null;
  let latest = 0;
  let running = 0;

  async function refresh() {
    if (document.hidden || signal.aborted) return;
    const turn = ++latest;
    running++;
    const result = await load().then((data) => ({ data }), (error) => ({ error }));
    running--;
    if (turn !== latest || signal.aborted || result.error instanceof Offline) return;
    // The current minute is part of the comparison, so that "2 minutes ago" moves on.
    const version = JSON.stringify([result.data, result.error?.message, Math.floor(Date.now() / 60_000)]);
    if (version === shown) return;
    shown = version;
    const problem = result.error && h("p.notice.bad", { role: "alert" }, result.error.message);
    redraw(target, problem ?? render(result.data));
  }

  const timer = setInterval(() => running || refresh(), REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", refresh, { signal });
  changes.addEventListener("change", refresh, { signal });
  api.on("online", refresh, signal);
  refresh();
  return target;
}

/** Elements with a `data-key` keep their focus, and stay open or closed. */
function redraw(target, content) {
  const keyed = () => [...target.querySelectorAll("[data-key]")];
  const before = new Map(keyed().map((each) => [each.dataset.key, each]));
  const focused = document.activeElement?.closest("[data-key]");
  replace(target, content);
  for (const element of keyed()) {
    const old = before.get(element.dataset.key);
    if (old && "open" in old) element.open = old.open;
    if (old === focused) (element.querySelector("summary") ?? element).focus({ preventScroll: true });
  }
}
