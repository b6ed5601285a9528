// What the pages that keep themselves up to date share.
export const notice = document.querySelector("#notice");

export const LOGIN_ENDED = "Your login has ended. Reload to log in again.";
export const RECONNECTING = "Connecting again…";
export const pause = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));

// The server makes all HTML, and escapes all text in it.
export const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

// With no status if no answer came.
export async function request(url, options, seconds = 15) {
  try {
    const response = await fetch(url, { ...options, signal: AbortSignal.timeout(seconds * 1000) });
    return { status: response.status, page: parsed(await response.text()) };
  } catch {
    return {};
  }
}

export const poll = () => request(location.href, { headers: { "X-Poll": "1" } });

export function replaceLiveParts(page) {
  const focused = document.activeElement.id;
  for (const part of page.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (old.textContent === part.textContent) continue;
    part.classList.add("settling");
    old.replaceWith(part);
  }
  document.getElementById(focused)?.focus({ preventScroll: true });
}
