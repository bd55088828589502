// Carries the page through a lost connection, and reloads it when the demo has been restarted.
// Gradio would drop the failed event and reload, so its requests are held here and sent again.
const INTERVAL = 2000; // ms between looks at the server
const INTERVAL_WHILE_LOST = 500;
const plainFetch = window.fetch.bind(window);
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
let checking; // the look that is under way

function showNotice(text) {
  let notice = document.querySelector("#notice");
  if (!notice) {
    notice = document.body.appendChild(document.createElement("p"));
    notice.id = "notice";
    notice.role = "status";
    notice.onclick = () => showNotice("");
  }
  notice.textContent = text;
}

async function serverName() {
  try {
    const response = await plainFetch("instance");
    return response.ok ? await response.text() : undefined;
  } catch {
    return undefined;
  }
}

async function waitForServer() {
  let wasLost = false;
  let name;
  while (true) {
    name = await serverName();
    if (name) break;
    wasLost = true;
    showNotice(ttsaccel.say("The demo cannot be reached. This page will carry on when it is back."));
    await sleep(INTERVAL_WHILE_LOST);
  }
  if (name !== ttsaccel.instance) {
    location.reload();
    await new Promise(() => {}); // the new server may have other controls, so it is sent nothing
  }
  if (wasLost) showNotice("");
  return wasLost;
}

// Resolves when the server answers, to whether it had to be waited for.
function connected() {
  checking ??= waitForServer().finally(() => (checking = undefined));
  return checking;
}

// Like fetch, but it outlasts a lost connection. A request that fails twice while the server answers has failed.
ttsaccel.request = async (url, options) => {
  let failures = 0;
  while (true) {
    await checking;
    try {
      const response = await plainFetch(url, options);
      await response.clone().arrayBuffer();
      if (!response.ok) await connected();
      return response;
    } catch (error) {
      if (!(await connected())) failures += 1;
      if (failures > 1) throw error;
    }
  }
};

window.fetch = (url, options) => {
  const path = String(url).split("?")[0];
  if (path.endsWith("/gradio_api/upload")) return ttsaccel.trackUpload(ttsaccel.request(url, options));
  if (path.includes("/gradio_api/run/")) return ttsaccel.request(url, options);
  return plainFetch(url, options);
};

setInterval(() => document.hidden || connected(), INTERVAL);
document.addEventListener("visibilitychange", () => document.hidden || connected());
document.addEventListener("DOMContentLoaded", () => {
  if (!ttsaccel.restarted) return;
  showNotice(ttsaccel.say("The demo was restarted. Your text and settings are kept; upload any clip again."));
  document.addEventListener("click", () => showNotice(""), { once: true, capture: true });
});
