// The chat that a website adds with one line. docs/guides/website.md has the attributes that it
// reads, and gateway/features/site answers its requests.
(async () => {
  "use strict";

  const STYLE = `
    /* An important rule in here beats any of the page's, so nothing is inherited from it. */
    :host { all: initial !important; display: contents !important; }
    :host::before, :host::after { content: none !important; }
    * { box-sizing: border-box; }
    [hidden] { display: none !important; }
    .chat {
      --accent: #4550c8; --card: #fff; --sunk: #f1f2f6; --line: #767c8f; --ink: #1a1d29;
      --quiet: #5a6072; --warn: #7a4b00; --warn-wash: #fdf1d8;
      display: contents; direction: ltr; overflow-wrap: anywhere;
      font: 16px/1.45 system-ui, -apple-system, "Segoe UI", "Liberation Sans", sans-serif;
    }
    @media (prefers-color-scheme: dark) {
      .chat {
        --card: #191c25; --sunk: #2a2f3d; --ink: #e7e9f0; --quiet: #aab0c1;
        --warn: #f0bd5c; --warn-wash: #392d14; color-scheme: dark;
      }
    }
    @media print { .chat { display: none; } }
    h2, p { margin: 0; }
    a { color: inherit; }
    svg { width: 24px; height: 24px; fill: none; stroke: currentColor; stroke-width: 2;
      stroke-linecap: round; stroke-linejoin: round; }
    button { min-height: 44px; padding: 6px 14px; border: 1px solid var(--line); border-radius: 22px;
      background: var(--card); color: var(--ink); font: inherit; font-size: 14px; cursor: pointer; }
    :focus-visible { outline: 3px solid var(--ink); outline-offset: -3px; }
    .icon { display: grid; flex: none; width: 44px; padding: 0; border-color: transparent; place-items: center; }
    .filled { background: var(--accent); color: #fff; }
    .filled:focus-visible { outline: 3px solid #fff; outline-offset: -6px; }
    .spoken { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }

    #launcher { position: fixed; right: 20px; bottom: 20px; z-index: 2147483646; width: 56px;
      height: 56px; border-radius: 50%; box-shadow: 0 4px 14px #0005; }
    #unread { position: absolute; top: -4px; right: -4px; min-width: 22px; padding: 0 6px;
      border-radius: 11px; background: #b42331; font-size: 13px; line-height: 22px; }
    #unread:empty { display: none; }
    dialog { position: fixed; inset: auto 20px 20px auto; z-index: 2147483647; width: 380px;
      max-width: none; height: min(620px, 100dvh - 40px); max-height: none; margin: 0; padding: 0;
      overflow: hidden; border: 1px solid #8886; border-radius: 16px; background: var(--card);
      color: var(--ink); box-shadow: 0 8px 32px #0004; }
    dialog[open] { display: flex; flex-direction: column; }
    dialog:modal { inset: var(--top, 0) 0 auto; width: 100%; height: var(--height, 100dvh);
      border: 0; border-radius: 0; }
    .bar { display: flex; gap: 6px; align-items: center; padding: 6px 6px 6px 16px; }
    h2 { flex: 1; font-size: 17px; }
    #person { border-color: #fff; }

    #scroller { flex: 1; padding: 14px 14px 6px; overflow-y: auto; overscroll-behavior: contain; }
    .line { position: relative; width: fit-content; max-width: 88%; margin-bottom: 8px;
      padding: 8px 13px; border-radius: 16px 16px 16px 4px; background: var(--sunk); }
    .line.filled { margin-left: auto; border-radius: 16px 16px 4px; background: var(--accent); }
    .text { overflow: hidden; unicode-bidi: plaintext; white-space: pre-wrap; }
    .text blockquote { margin: 0; padding-left: 10px; border-left: 3px solid var(--line); }
    code, pre { margin: 0; font: 14px/1.45 ui-monospace, Menlo, Consolas, monospace; white-space: pre-wrap; }
    .row { display: flex; flex-wrap: wrap; gap: 6px; }
    .row:empty { display: none; }
    .line .row { margin: 4px 0; }
    span.file { padding: 0 8px; border: 1px solid; border-radius: 8px; font-size: 14px; }
    #draft:empty::before { content: attr(data-working); color: var(--quiet); }
    #notice:not(:empty) { padding: 8px 14px; background: var(--warn-wash); color: var(--warn); font-size: 14px; }
    #chosen { padding: 8px 8px 0; }
    form { display: flex; gap: 6px; align-items: end; padding: 8px; }
    /* Any smaller than 16px, and a phone's browser zooms in on the field. */
    textarea { flex: 1; min-width: 0; min-height: 44px; max-height: 130px; padding: 10px 14px;
      border: 1px solid var(--line); border-radius: 22px; background: none; color: inherit;
      font: inherit; resize: none; field-sizing: content; }
    textarea::placeholder { color: var(--quiet); }
  `;
  const ICONS = {
    open: "M4 5h16v11H10l-4 4v-4H4z",
    close: "M6 6l12 12M18 6L6 18",
    attach: "M12 5v14M5 12h14",
    send: "M12 19V5M6 11l6-6 6 6",
  };
  const MARKUP = ["A", "B", "I", "S", "CODE", "PRE", "BLOCKQUOTE"];
  const ASK_FOR_PERSON = "/human";
  const SILENCE_MS = 60_000; // The server writes every 25 seconds.
  const LONGEST_PAUSE_MS = 15_000;

  const script = document.currentScript;
  const base = new URL(".", script.src).href;
  const language = document.documentElement.lang || navigator.language;
  const phone = matchMedia("(max-width: 520px), (max-height: 480px)");

  // What the browser keeps

  // Where storage is blocked, the chat lasts as long as the page.
  const unsaved = new Map();
  function kept(name, storage = "localStorage") {
    const key = `pulsegate ${base} ${name}`;
    return {
      get() {
        try { return unsaved.get(key) ?? window[storage].getItem(key) ?? ""; } catch { return ""; }
      },
      set(value) {
        try { window[storage].setItem(key, value); } catch { unsaved.set(key, value); }
      },
    };
  }
  const token = kept("visitor");
  const readUpTo = kept("read");
  const wasOpen = kept("open", "sessionStorage");

  // The server

  function identity() {
    if (script.dataset.visitor) return `Bearer ${script.dataset.visitor}`;
    return token.get() && `Anonymous ${token.get()}`;
  }

  class Refusal extends Error {}

  async function ask(action, { as, query, ...options } = {}) {
    const url = `${base}${action}?${new URLSearchParams({ language, ...query })}`;
    const headers = as ? { Authorization: as } : {};
    const response = await fetch(url, { method: "POST", credentials: "omit", headers, ...options });
    if (response.ok) return response;
    const { text, cause } = await response.json();
    if (cause) console.warn(`Pulsegate: ${cause}`);
    // The server no longer knows the id, as after its data was deleted.
    if (response.status === 401 && as === `Anonymous ${token.get()}`) token.set("");
    throw Object.assign(new Refusal(text), { status: response.status });
  }

  const setup = await ask("words").then((response) => response.json(), () => null);
  if (!setup) {
    return console.warn(`Pulsegate: ${base} does not answer, or ${origin} is not in its origins.`);
  }
  const { words } = setup;

  // The frame

  function make(tag, attributes = {}, ...children) {
    const element = ["svg", "path"].includes(tag)
      ? document.createElementNS("http://www.w3.org/2000/svg", tag)
      : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (typeof value === "function") element.addEventListener(name, value);
      else element.setAttribute(name, value);
    }
    element.append(...children);
    return element;
  }

  function iconButton(name, attributes) {
    const icon = make("svg", { viewBox: "0 0 24 24", "aria-hidden": true }, make("path", { d: ICONS[name] }));
    const usual = { type: "button", class: "icon filled", "aria-label": words[name] };
    return make("button", { ...usual, ...attributes }, icon);
  }

  const unread = make("span", { id: "unread", "aria-hidden": true });
  const launcher = iconButton("open", { id: "launcher", "aria-haspopup": "dialog", click: open });
  const announcer = make("div", { class: "spoken", "aria-live": "polite" });
  const log = make("div", { role: "log", "aria-label": words.conversation });
  // A screen reader is read the whole reply once, and not each state of its draft.
  const draft = make("div", { id: "draft", class: "line text", inert: "", hidden: "", "data-working": words.working });
  const scroller = make(
    "div", { id: "scroller", role: "group", tabindex: 0, "aria-label": words.conversation },
    make("p", { class: "line text" }, words.greeting), log, draft,
  );
  const notice = make("p", { id: "notice", role: "status" });
  const chosen = make("div", { id: "chosen", class: "row" });
  const picker = make("input", { type: "file", multiple: "", hidden: "", change: () => choose(picker.files) });
  const box = make("textarea", {
    rows: 1, dir: "auto", enterkeyhint: "send", placeholder: words.message, "aria-label": words.message,
    keydown: sendOnEnter, paste: (event) => choose(event.clipboardData.files),
  });
  const form = make(
    "form", { submit }, picker, iconButton("attach", { class: "icon", click: () => picker.click() }),
    box, iconButton("send", { type: "submit" }),
  );
  const person = make("button", { id: "person", class: "filled", click: () => press(ASK_FOR_PERSON) }, words.person);
  const panel = make(
    "dialog", { "aria-labelledby": "title", cancel: close, keydown: (e) => e.key === "Escape" && !e.isComposing && close(e) },
    make("div", { class: "bar filled" }, make("h2", { id: "title" }, words.title), person, iconButton("close", { click: close })),
    scroller, notice, chosen, form,
  );
  const chat = make("div", { class: "chat", lang: setup.language }, launcher, announcer, panel);
  const host = make("pulsegate-chat");

  function open() {
    launcher.hidden = true;
    if (phone.matches) panel.showModal();
    else panel.show();
    wasOpen.set("1");
    fitKeyboard();
    // On a phone, the keyboard would hide half of the conversation.
    (phone.matches ? scroller : box).focus();
    toTheEnd();
    countUnread();
  }

  function close(event) {
    event?.preventDefault();
    panel.close();
    wasOpen.set("");
    launcher.hidden = false;
    launcher.focus();
  }

  // A phone's keyboard covers the page without making it any shorter.
  function fitKeyboard() {
    panel.style.setProperty("--height", `${visualViewport.height * visualViewport.scale}px`);
    panel.style.setProperty("--top", `${visualViewport.scale === 1 ? visualViewport.offsetTop : 0}px`);
  }

  // The conversation

  let lines = new Map();
  let labels;

  function toTheEnd() {
    scroller.scrollTop = scroller.scrollHeight;
  }

  // The server escapes all text. Even so, only its few tags are let into someone else's page.
  function formatted(html) {
    const copy = (node) => {
      if (!MARKUP.includes(node.nodeName)) return node.textContent;
      const href = node.getAttribute("href") ?? "";
      const link = /^(https?|mailto|tel):/i.test(href) ? { href, target: "_blank", rel: "noopener noreferrer" } : {};
      return make(node.localName, link, ...[...node.childNodes].map(copy));
    };
    return [...new DOMParser().parseFromString(`<body>${html}`, "text/html").body.childNodes].map(copy);
  }

  function add(line) {
    const content = formatted(line.html);
    const pressed = line.own && labels.get(content.join(""));
    pressed?.row?.remove();
    const buttons = make("div", { class: "row" });
    for (const { label, command } of line.buttons) {
      labels.set(command, { label, row: buttons });
      buttons.append(make("button", { click: () => press(command) }, label));
    }
    const files = line.files.map((file) => file.id
      ? make("button", { class: "file", click: () => save(file) }, file.name)
      : make("span", { class: "file" }, file.name));
    lines.set(line.id, line);
    log.append(make(
      "div", { class: line.own ? "line filled" : "line" },
      make("span", { class: "spoken" }, `${line.own ? words.you : words.answer}: `),
      make("div", { class: "text" }, ...(pressed ? [pressed.label] : content)),
      make("div", { class: "row" }, ...files), buttons,
    ));
  }

  function show(event) {
    const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
    if (event.preview) {
      draft.replaceChildren(...formatted(event.preview));
      draft.hidden = false;
    } else if (event.lines) {
      const fresh = event.lines.filter((line) => !lines.has(line.id));
      fresh.forEach(add);
      if (!event.busy || fresh.some((line) => !line.own)) draft.replaceChildren();
      draft.hidden = !event.busy;
      countUnread();
      // What was said before this page was loaded is not read out again.
      requestAnimationFrame(() => log.setAttribute("aria-live", "polite"));
    }
    if (wasAtEnd) toTheEnd();
  }

  function countUnread() {
    const replies = [...lines.values()].filter((line) => !line.own && line.at > Number(readUpTo.get()));
    if (panel.open && replies.length) readUpTo.set(Math.max(...replies.map((line) => line.at)));
    const count = panel.open ? 0 : replies.length;
    const news = count ? `${words.unread}: ${count}` : "";
    unread.textContent = count || "";
    if (announcer.textContent !== news) announcer.textContent = news;
    launcher.setAttribute("aria-label", [words.open, news].filter(Boolean).join(". "));
  }

  function startAfresh() {
    lines = new Map();
    labels = new Map([[ASK_FOR_PERSON, { label: words.person }]]);
    log.setAttribute("aria-live", "off");
    log.replaceChildren();
    draft.hidden = true;
    countUnread();
  }

  async function save({ id, name }) {
    try {
      const href = URL.createObjectURL(await (await ask("file", { as: identity(), query: { id } })).blob());
      make("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), SILENCE_MS);
    } catch (error) {
      notice.textContent = error instanceof Refusal ? error.message : words.connecting;
    }
  }

  // Listening

  let listener = new AbortController();
  let listensAs = "";

  // A hidden tab lets go, since a browser keeps only six connections to one server.
  function connect() {
    listener.abort();
    listener = new AbortController();
    if (listensAs !== (listensAs = identity())) startAfresh();
    if (listensAs && !document.hidden) keepListening(listensAs, listener.signal);
  }

  async function keepListening(as, stopped) {
    for (let failures = 0; !stopped.aborted; failures++) {
      try {
        await listen(as, stopped, () => (failures = 0));
      } catch (error) {
        if (stopped.aborted) return;
        if (as !== identity()) return connect();
        if (error.status < 500) return void (notice.textContent = error.message);
        if (failures) notice.textContent ||= words.connecting;
      }
      const pause = Math.min(500 * 2 ** failures, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
      await new Promise((resume) => setTimeout(resume, pause));
    }
  }

  async function listen(as, stopped, heard) {
    const request = new AbortController();
    const abort = () => request.abort();
    let watchdog = setTimeout(abort, SILENCE_MS);
    stopped.addEventListener("abort", abort);
    try {
      const response = await ask("listen", { as, signal: request.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", chunk; !(chunk = await reader.read()).done && !stopped.aborted; ) {
        clearTimeout(watchdog);
        watchdog = setTimeout(abort, SILENCE_MS);
        heard();
        if ([words.connecting, words.login_ended].includes(notice.textContent)) notice.textContent = "";
        const rows = (rest + chunk.value).split("\n");
        rest = rows.pop();
        for (const row of rows) show(JSON.parse(row));
      }
    } finally {
      clearTimeout(watchdog);
      stopped.removeEventListener("abort", abort);
    }
  }

  // Writing

  let files = [];
  let sending = Promise.resolve();
  let lastFailed = {};
  const pressing = new Set();

  function choose(more) {
    const all = [...files, ...more];
    const fits = all.length <= setup.files && all.reduce((sum, file) => sum + file.size, 0) <= setup.megabytes << 20;
    picker.value = "";
    if (all.length > files.length) notice.textContent = fits ? "" : words.too_large;
    if (fits) setFiles(all);
  }

  function setFiles(all) {
    files = all;
    chosen.replaceChildren(...files.map((file) => make("button", {
      class: "file",
      "aria-label": `${words.remove}: ${file.name}`,
      click() {
        setFiles(files.filter((other) => other !== file));
        box.focus();
      },
    }, `${file.name} ×`)));
  }

  // Messages go one at a time, in order. One that is sent again keeps its id, and is taken once.
  function send(text, attached = []) {
    const content = JSON.stringify([text, attached.map((file) => [file.name, file.size])]);
    const id = lastFailed.content === content ? lastFailed.id : crypto.getRandomValues(new Uint32Array(4)).join("-");
    const body = attached.length ? new FormData() : new URLSearchParams();
    body.append("id", id);
    body.append("text", text);
    for (const file of attached) body.append("file", file);
    notice.textContent = "";
    draft.hidden = false;
    lastFailed = {};
    toTheEnd();
    return (sending = sending.then(async () => {
      try {
        if (!identity()) token.set((await (await ask("visitor")).json()).token);
        if (identity() !== listensAs) connect();
        log.setAttribute("aria-live", "polite"); // The first reply may come with the history.
        await ask("message", { as: identity(), body });
        return true;
      } catch (error) {
        lastFailed = { content, id };
        draft.hidden = true;
        notice.textContent = error instanceof Refusal ? error.message : words.unsure;
        return false;
      }
    }));
  }

  async function press(command) {
    if (pressing.has(command)) return;
    pressing.add(command);
    (phone.matches ? scroller : box).focus(); // The button is about to go.
    await send(command);
    setTimeout(() => pressing.delete(command), 600); // The second half of a double click.
  }

  async function submit(event) {
    event.preventDefault();
    const [text, attached] = [box.value.trim(), files];
    if (!text && !attached.length) return;
    box.value = "";
    setFiles([]);
    if (await send(text, attached)) return;
    box.value = [text, box.value].filter(Boolean).join("\n");
    setFiles([...attached, ...files]);
  }

  function sendOnEnter(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  }

  // Joining the page

  // A sheet that is made this way needs no leave from the page's content security policy.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLE);
  host.attachShadow({ mode: "open" }).append(chat);
  host.shadowRoot.adoptedStyleSheets = [sheet];
  if (script.dataset.color) chat.style.setProperty("--accent", script.dataset.color);
  launcher.append(unread);
  person.hidden = !setup.handover;
  // The page cannot tell that these come from a text field, and would take them for its shortcuts.
  for (const kind of ["keydown", "keypress", "keyup"]) chat.addEventListener(kind, (event) => event.stopPropagation());
  if (!document.body) await new Promise((resume) => document.addEventListener("DOMContentLoaded", resume));
  document.body.append(host);

  // It stays open from page to page, without taking the focus. On a phone it would hide the page.
  launcher.hidden = panel.open = Boolean(wasOpen.get()) && !phone.matches;
  phone.addEventListener("change", () => panel.open && (panel.close(), open()));
  for (const kind of ["resize", "scroll"]) visualViewport.addEventListener(kind, fitKeyboard);
  document.addEventListener("visibilitychange", connect);
  addEventListener("online", connect);
  addEventListener("storage", () => identity() !== listensAs && connect());
  new MutationObserver(connect).observe(script, { attributeFilter: ["data-visitor"] });
  startAfresh();
  connect();
})();
