import { LOGIN_ENDED, UNSURE, box, form, keepingToTheEnd, log, merge, notice, parsed, pause, renew, setDraft } from "./talk.js";

const RECONNECTING = "Connecting again…";
const sendButton = form.querySelector("button");
let isOver = false;
let isSending = false;
let asked = 0;

async function request(url, options) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(15_000) });
  return { status: response.status, page: parsed(await response.text()) };
}

function show(page) {
  for (const part of page.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (old.textContent === part.textContent) continue;
    part.classList.add("settling");
    old.replaceWith(part);
  }
  merge(page, (bubble) => log.append(bubble));
}

function end(why) {
  isOver = sendButton.disabled = true;
  notice.textContent = why;
  for (const stale of document.querySelectorAll("[data-live], main > .banner")) stale.hidden = true;
}

async function look() {
  const number = ++asked;
  const { status, page } = await request(location.pathname, { headers: { "X-Poll": "1" } }).catch(() => ({}));
  if (number !== asked) return;
  keepingToTheEnd(() => {
    if (status === 404) return end("This hand-over has ended, and the bot is answering again. Nothing more can be sent from here.");
    if (status === 401) return end(LOGIN_ENDED);
    if (status !== 200) return (notice.textContent ||= RECONNECTING);
    if (notice.textContent === RECONNECTING) notice.textContent = "";
    show(page);
  });
}

form.onsubmit = async (event) => {
  event.preventDefault();
  if (isSending) return;
  isSending = box.readOnly = true;
  const body = new URLSearchParams(new FormData(form));
  const { status, page } = await request(form.action, { method: "POST", body }).catch(() => ({}));
  isSending = box.readOnly = false;
  if (status === 200) {
    renew();
    setDraft((notice.textContent = ""));
    asked++;
    show(page);
    log.scrollTop = log.scrollHeight;
  } else if (!isOver) {
    const why = status < 500 && page.querySelector("#advice")?.textContent;
    notice.textContent = why ? `Not sent this time. ${why}` : UNSURE;
  }
};

while (!isOver) {
  await pause(2);
  await look();
}
