// The box that the user writes in. What could not be sent is put back in it.

import { api } from "../api.js";
import { h, replace } from "../dom.js";
import { icon } from "../icons.js";
import { compose, MAX_FILES, readAttachment } from "./attachments.js";

// Drafts by session key, so that changing views loses nothing.
const drafts = new Map();

export function composer(key, name, { send, stop }) {
  let attachments = [];
  const problem = h("p.notice.bad", { role: "alert", hidden: true });
  const chips = h("div.chips");
  const working = h("p.working", { role: "status" });
  const box = h("textarea", { rows: 1, "aria-label": "Message", placeholder: `Message ${name}`, "data-first": true });
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  const button = (selector, label, glyph, onclick) =>
    h(selector, { "aria-label": label, title: label, onclick }, icon(glyph));
  const stopButton = button("button.round", "Stop", "stop", () => reporting(stop));

  async function reporting(work) {
    problem.hidden = true;
    try {
      await work();
    } catch (error) {
      problem.textContent = error.message;
      problem.hidden = false;
    }
  }

  function set(text, files) {
    if (box.value !== text) box.value = text;
    attachments = files;
    if (text || files.length) drafts.set(key, [text, files]);
    else drafts.delete(key);
    const chip = (file) => {
      const onclick = () => set(box.value, attachments.filter((other) => other !== file));
      return h("button", { "aria-label": `Remove ${file.name}`, onclick }, file.name, " ×");
    };
    replace(chips, files.map(chip));
    box.style.height = "auto";
    if (box.scrollHeight) box.style.height = `${box.scrollHeight}px`;
  }

  async function attach(files) {
    for (const file of files) {
      if (attachments.length >= MAX_FILES) throw new Error(`A message takes at most ${MAX_FILES} files.`);
      const read = await readAttachment(file);
      set(box.value, [...attachments, read]);
    }
  }

  async function submit() {
    const [text, files] = [box.value, attachments];
    if (!text.trim() && !files.length) return;
    set("", []);
    try {
      await send(...(await compose(text, files, api.hello?.policy.maxPayload ?? Infinity)));
    } catch (error) {
      set(text + box.value, [...files, ...attachments]);
      throw error;
    }
  }

  function takeFiles(event, { files }) {
    if (!files.length) return;
    event.preventDefault();
    reporting(() => attach([...files]));
  }

  box.oninput = () => set(box.value, attachments);
  box.onpaste = (event) => takeFiles(event, event.clipboardData);
  box.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape" && !stopButton.hidden) reporting(stop);
    // A touch keyboard has no Shift-Enter, so there Enter is a new line.
    if (event.key !== "Enter" || event.shiftKey || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    reporting(submit);
  };
  picker.onchange = (event) => {
    takeFiles(event, picker);
    picker.value = "";
  };
  stopButton.hidden = true;
  set(...(drafts.get(key) ?? ["", []]));

  const attachButton = button("button.round.bare", "Attach a picture or a text file", "attach", () => picker.click());
  const sendButton = button("button.round.primary", "Send", "send", () => reporting(submit));
  return {
    element: h("div.composer", working, problem, chips, h("div.entry", attachButton, box, stopButton, sendButton), picker),
    drop: (event) => takeFiles(event, event.dataTransfer),
    setBusy(busy) {
      if (!busy && document.activeElement === stopButton) box.focus();
      if (stopButton.hidden === busy) working.textContent = busy ? `${name} is working…` : "";
      stopButton.hidden = !busy;
    },
  };
}
