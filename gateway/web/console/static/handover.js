import { LOGIN_ENDED, RECONNECTING, notice, pause, poll, replaceLiveParts, request } from "./live.js";
import { UNSURE, box, form, keepingToTheEnd, log, merge, renew, setDraft } from "./talk.js";

const UPLOAD_SECONDS = 120;
const sendButton = form.querySelector("button");
let isOver = false;
let isSending = false;
let asked = 0;

function show(page) {
  replaceLiveParts(page);
  merge(page, (bubble) => log.append(bubble));
}

function end(why) {
  isOver = sendButton.disabled = true;
  notice.textContent = why;
  for (const stale of document.querySelectorAll("main [data-live], main > .banner")) stale.hidden = true;
}

async function look() {
  const number = ++asked;
  const { status, page } = await poll();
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
  const hasFiles = form.elements.file.files.length > 0;
  if (isSending || !(hasFiles || box.value.trim())) return;
  isSending = box.readOnly = true;
  const body = new FormData(form);
  const { status, page } = await request(form.action, { method: "POST", body }, hasFiles ? UPLOAD_SECONDS : undefined);
  isSending = box.readOnly = false;
  if (status === 200) {
    renew();
    form.elements.file.value = "";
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
  // What is fetched counts as read.
  if (!document.hidden) await look();
}
