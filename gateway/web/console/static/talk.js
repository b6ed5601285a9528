// What the chat and a hand-over share: a log of bubbles, and a form to write in.
export const form = document.querySelector("#composer");
export const log = document.querySelector("#log");
export const box = form.elements.text;

export const UNSURE = "That may not have been sent. Send it again: it will not go twice.";

export function keepingToTheEnd(change) {
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  change();
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

// A bubble that has not changed is left alone, so that a selection in it lasts.
export function merge(source, add) {
  for (const bubble of source.querySelectorAll("[data-id]")) {
    const old = log.querySelector(`[data-id="${bubble.dataset.id}"]`);
    if (!old) add(bubble);
    else if (!old.isEqualNode(bubble)) old.replaceWith(bubble);
  }
}

// The same words with the same `once` are taken only once, so a send that seemed lost can be
// tried again.
export function renew() {
  form.elements.once.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
}

export function setDraft(text) {
  box.value = text;
  box.oninput();
}

// What is typed outlasts a reload, a login and a press of another button.
box.value ||= sessionStorage.getItem(form.action) ?? "";
box.oninput = () => sessionStorage.setItem(form.action, box.value);
log.scrollTop = log.scrollHeight;
