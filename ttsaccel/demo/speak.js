// Follows the tasks that Speak and Compare start (see tasks.py), and stops them.
// `wanted` is true from a click until its task has ended or Stop is pressed. `token` names the latest task.
const tasks = {
  speak: { button: "#start-speak", panel: "#status .status", wanted: false, token: "", running: false },
  compare: { button: "#start-compare", panel: "#comparison .status", wanted: false, token: "", running: false },
};

function setWanted(task, wanted) {
  task.wanted = wanted;
  document.querySelector(task.button).disabled = wanted;
}

// The HTML is markup.py's, which has escaped it.
function setStatus(task, html) {
  if (task.shown !== html) document.querySelector(task.panel).innerHTML = html;
  task.shown = html;
}

function stop(stopped, send = ttsaccel.request) {
  const tokens = stopped.filter((task) => task.running).map((task) => task.token);
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(tokens), keepalive: true };
  if (tokens.length) send("tasks/stop", options);
}

function showSpeech(token) {
  ttsaccel.keep("speech", token);
  ttsaccel.showSpeech();
  return new Promise((resolve) => document.addEventListener("speech-shown", resolve, { once: true }));
}

// Returns when the task has ended, or a later click has replaced it.
async function poll(task, token, click) {
  let playback;
  let received = 0;
  while (true) {
    const response = await ttsaccel.request(`tasks/${token}?received=${received}`);
    const news = await response.json();
    if (!response.ok || task.token !== token || task.click !== click) break;
    setStatus(task, news.status);
    if (news.chunks.length && task.wanted) playback ??= ttsaccel.startPlayback();
    for (const chunk of news.chunks) playback?.add(chunk);
    received += news.chunks.length;
    if (!news.finished) continue;
    if (news.hasSpeech) await showSpeech(token);
    break;
  }
  playback?.end();
}

// Gradio calls this when it has answered a click. If it refused the click, the token is the last one again.
ttsaccel.follow = async (kind, token) => {
  const task = tasks[kind];
  const click = task.click;
  if (!token || token === task.token) return setWanted(task, false);
  task.token = token;
  task.running = true;
  if (!task.wanted) stop([task]); // Stop came before the answer
  try {
    await poll(task, token, click);
  } finally {
    if (task.token === token) task.running = false;
    if (task.token === token && task.click === click) setWanted(task, false);
  }
  document.querySelector(`${task.panel}:has(figure)`)?.scrollIntoView({ block: "nearest" });
};

// After Gradio's own listener, which a disabled button would not reach.
function onClick(event) {
  const all = Object.values(tasks);
  const started = all.find((task) => event.target.closest(task.button));
  if (started) {
    started.click = event;
    setWanted(started, true);
    for (const task of all) {
      if (task === started || document.querySelector(`${task.panel} .error`)) setStatus(task, "");
    }
  } else if (event.target.closest("#stop-speak")) {
    for (const task of all) setWanted(task, false);
    stop(all);
  }
}

// Gradio's button would go back to the steps of the quality that the page began with.
function resetFlowSteps(event) {
  if (!event.target.closest("#flow-steps .reset-button")) return;
  event.stopPropagation();
  const quality = document.querySelector("#quality input:checked").value;
  const field = document.querySelector("#flow-steps input[type=number]");
  field.value = ttsaccel.flowSteps[quality];
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

window.addEventListener("click", onClick);
document.addEventListener("click", resetFlowSteps, true);
window.addEventListener("pagehide", () => stop(Object.values(tasks), fetch));
