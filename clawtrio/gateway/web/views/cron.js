import { api } from "../api.js";
import { h, replace } from "../dom.js";
import { duration, moment } from "../format.js";
import { live, refreshAll } from "../live.js";
import { action, card, empty, facts, page, pill, row, rows, table, when } from "../widgets.js";

const TONES = { ok: "good", error: "bad" };

export default function cron(signal) {
  const load = async () => (await api.call("cron.list", { includeDisabled: true })).jobs;
  const none = ["No jobs. Ask an agent for a reminder, or use ", h("code", "clawtrio cron add"), "."];
  api.on("cron", refreshAll, signal);
  const render = (jobs) => card(null, rows(jobs.map(job), none));
  return page("Cron jobs", "Work that the agents do on a schedule.", live(signal, load, render));
}

function job({ id, name, enabled, agentId, schedule, payload, state }) {
  const call = (method, more) => () => api.call(method, { id, ...more });
  return row(
    [
      h(
        "p.title",
        name,
        agentId && pill(agentId),
        !enabled && pill("paused", "warn"),
        state.runningAtMs ? pill("running") : state.lastStatus && pill(state.lastStatus, TONES[state.lastStatus]),
      ),
      h("p.line", payload.text ?? payload.message),
      facts(
        formatSchedule(schedule, state),
        enabled && state.nextRunAtMs && ["next ", when(state.nextRunAtMs)],
        state.lastRunAtMs && ["last ", when(state.lastRunAtMs)],
      ),
      state.lastError && h("p.error", state.lastError),
      state.lastRunAtMs && runs(id),
    ],
    action("Run now", id, call("cron.run", { mode: "force" })),
    action(enabled ? "Pause" : "Resume", id, call("cron.update", { patch: { enabled: !enabled } })),
    action("Remove", id, call("cron.remove"), { question: `Remove the job "${name}"?` }),
  );
}

function formatSchedule(schedule, state) {
  if (schedule.kind === "at") return `once, ${moment(schedule.atMs)}`;
  if (schedule.kind === "every") return `every ${duration(schedule.everyMs)}`;
  return [h("code", schedule.expr), " ", schedule.tz ?? state.timeZone];
}

function runs(id) {
  const list = h("div");
  const cells = (run) => [when(run.runAtMs ?? run.ts), run.status, run.error ?? run.summary];
  async function ontoggle({ target }) {
    if (!target.open) return;
    const content = await api.call("cron.runs", { id, limit: 10 }).then(
      ({ entries }) => table(["When", "Result", "Summary"], entries.reverse().map(cells)),
      (error) => empty(error.message),
    );
    replace(list, content);
  }
  return h("details", { "data-key": id, ontoggle }, h("summary.quiet", "Latest runs"), list);
}
