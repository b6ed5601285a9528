import { LOGIN_ENDED, RECONNECTING, notice, parsed, pause } from "./live.js";
import { UNSURE, box, form, keepingToTheEnd, log, merge, renew, setDraft } from "./talk.js";

const draft = document.querySelector("#draft");
const SETTLING_MS = 600;
let stopped = false;
let lost = {};
let lastPress = -Infinity;

function post(url, fields = {}) {
  const body = new URLSearchParams({ csrf: form.elements.csrf.value, ...fields });
  return fetch(url, { method: "POST", body, redirect: "manual" });
}

async function send(text) {
  const own = document.createElement("div");
  own.className = "bubble text own";
  own.textContent = text;
  draft.before(own);
  draft.hidden = false;
  log.scrollTop = log.scrollHeight;
  renew();
  const fields = lost.text === text ? lost : { text, once: form.elements.once.value };
  lost = {};
  const response = await post(form.action, fields).catch(() => null);
  if (response?.type === "opaqueredirect") return;
  lost = fields;
  own.remove();
  setDraft(box.value || text);
  notice.textContent = response?.status === 413
    ? "That is too long. Send it in smaller parts."
    : UNSURE;
}

const events = {
  state({ busy }) {
    draft.hidden = !busy;
    if (!busy) draft.replaceChildren();
  },
  preview({ html }) {
    draft.hidden = false;
    draft.innerHTML = html;
  },
  replies({ html }) {
    merge(parsed(html), (bubble) => {
      events.state({ busy: false });
      draft.before(bubble);
    });
  },
  elsewhere: () => stop("This chat is now open in another tab. Reload to use it here."),
};

function stop(why) {
  stopped = form.querySelector("fieldset").disabled = true;
  notice.textContent = why;
}

async function listen() {
  const response = await post(`${form.action}/listen`);
  if (response.status >= 400 && response.status < 500) return stop(LOGIN_ENDED);
  if (!response.ok) return;
  notice.textContent = "";
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      keepingToTheEnd(() => events[line.event](line));
    }
  }
}

log.onclick = ({ target, timeStamp }) => {
  // A press moves the bubbles, and may put another button under the second half of a double click.
  if (!target.dataset.command || stopped || timeStamp - lastPress < SETTLING_MS) return;
  lastPress = timeStamp;
  target.parentElement.remove();
  send(target.dataset.command);
};
form.onsubmit = (event) => {
  event.preventDefault();
  const text = box.value.trim();
  setDraft((notice.textContent = ""));
  if (text) send(text);
};
box.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
};

while (!stopped) {
  await listen().catch(() => {});
  if (!stopped) notice.textContent = RECONNECTING;
  await pause(1);
}
