import { LOGIN_ENDED, RECONNECTING, notice, pause, poll, replaceLiveParts } from "./live.js";

const title = document.title;

for (let status; status !== 401; ) {
  const unread = document.querySelectorAll(".unread").length;
  document.title = unread ? `(${unread}) ${title}` : title;
  await pause(2);
  let page;
  ({ status, page } = await poll());
  const trouble = status === 200 ? "" : status === 401 ? LOGIN_ENDED : RECONNECTING;
  if (notice.textContent !== trouble) notice.textContent = trouble;
  if (!trouble) replaceLiveParts(page);
}
