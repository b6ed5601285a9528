// Loaded before a pinned npm server. Node obeys the sandbox's proxy by itself only from 22.21 on.
const proxy = process.env.HTTPS_PROXY;
if (proxy && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  const { ProxyAgent, setGlobalDispatcher } = require("for-proxy-fetch");
  const { HttpsProxyAgent } = require("for-proxy-https");
  setGlobalDispatcher(new ProxyAgent(proxy));
  require("https").globalAgent = new HttpsProxyAgent(proxy);
}
