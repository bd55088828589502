// The Batch tab's job: its progress, files and table of rows. The job lives on the server, and this asks for its state
// again and again, so a reload or a lost connection costs nothing. Gradio supplies `element` and `trigger`.
// The server has escaped the HTML of its notes.
const BUSY_INTERVAL = 300; // ms between requests while a job runs
const IDLE_INTERVAL = 2000;
const JSON_HEADERS = { "Content-Type": "application/json" };

const find = (selector) => element.querySelector(selector);
let timer;
let requests = 0;
let jobName;
let page = 1;
let wasRunning = false;
let shownPage;
let foundRow; // by its time

async function ask(path, options) {
  try {
    const response = await fetch(`batch/${path}`, options);
    if (!response.ok) throw new Error(response.statusText);
    return await response.json();
  } catch {
    return { error: ttsaccel.say("The demo cannot be reached. Try again when it is back.") };
  }
}

// Returns whether the server agreed, and shows the reason in `refusal` if not.
async function post(action, body = {}, refusal = find(".table-refusal")) {
  const options = { method: "POST", headers: JSON_HEADERS, body: JSON.stringify({ job: jobName, ...body }) };
  const { error } = await ask(action, options);
  setRefusal(refusal, error);
  await refresh();
  return !error;
}

// With the browser's own players. Gradio's would decode all of an audiobook to draw it.
function createFile(file) {
  const item = document.createElement("li");
  item.dataset.url = file.url;
  item.append(Object.assign(document.createElement("a"), { href: file.url, download: file.name, text: file.name }));
  if (file.player) {
    item.append(Object.assign(document.createElement(file.player), { controls: true, preload: "metadata", src: file.url }));
  }
  return item;
}

function showFiles(files) {
  const list = find(".files");
  const present = new Map([...list.children].map((item) => [item.dataset.url, item]));
  setChildren(list, files.filter((file) => file.url).map((file) => present.get(file.url) ?? createFile(file)));
}

function showJob(job) {
  setText(find(".job-name"), job.name);
  setHtml(find(".notes"), job.notes);
  setUrl(find(".download"), "href", job.download);
  setUrl(find(".export"), "href", job.manifest);
  find(".resume").hidden = !job.resumable;
  showFiles(job.files);
  setOptions(find(".parts"), [[0, ttsaccel.say("All chapters and files")], ...job.parts]);
  find(".parts").hidden = !job.parts.length;

  page = job.page;
  if (shownPage !== page) find(".page-number").value = page;
  shownPage = page;
  setText(find(".page-count"), ttsaccel.say("of {pages}", { pages: job.page_count }));
  find(".previous").disabled = page === 1;
  find(".next").disabled = page === job.page_count;
  showRows(job.rows);
}

function clearFilters() {
  find(".search").value = "";
  find(".flagged").checked = false;
}

// Such as "A job is running", which no longer holds.
function hideRefusals() {
  setRefusal(find(".table-refusal"), undefined);
  for (const note of document.querySelectorAll("#refusal .note")) note.hidden = true;
}

function show(state) {
  const job = state.job;
  const isAnother = job?.name !== jobName;
  jobName = job?.name;
  if (isAnother) {
    clearFilters();
    find(".parts").value = 0;
    foundRow = undefined;
    pauseAllBut(null);
    if (job) return turnTo(1); // this page was chosen for the other job
  }
  if (wasRunning && !state.running) hideRefusals();
  wasRunning = state.running;
  setHtml(find(".failure"), state.failure);
  setHtml(find("#progress"), state.activity + (job?.summary ?? ""));
  find(".job-head").hidden = !job;
  find(".job-body").hidden = !job;
  const jobs = find(".jobs");
  setOptions(jobs, state.jobs.map((name) => [name, name]));
  if (job && jobs.value !== jobName) jobs.value = jobName;
  jobs.hidden = state.jobs.length < 2;
  jobs.disabled = state.running;
  find(".delete").disabled = state.running;
  if (job) showJob(job);
}

async function refresh() {
  clearTimeout(timer);
  requests += 1;
  const request = requests;
  const filters = { words: find(".search").value, part: find(".parts").value || 0, flagged: find(".flagged").checked };
  const state = await ask(`state?${new URLSearchParams({ page, ...filters })}`);
  if (request !== requests) return; // a later request has taken over
  timer = setTimeout(refresh, state.running ? BUSY_INTERVAL : IDLE_INTERVAL);
  if (!state.error) return show(state);
  const lost = ttsaccel.say("The connection is lost. A running job goes on.");
  setHtml(find("#progress"), `<p class="note caution">${lost}</p>`);
}

function turnTo(number) {
  page = Math.min(Math.max(1, Math.floor(number) || 1), 1e6);
  shownPage = undefined;
  setRefusal(find(".time-refusal"), undefined);
  return refresh();
}

async function goToTime(event) {
  event.preventDefault();
  const query = new URLSearchParams({ job: jobName, time: find(".go input").value, part: find(".parts").value || 0 });
  const answer = await ask(`time?${query}`);
  if (answer.error) return setRefusal(find(".time-refusal"), answer.error);
  clearFilters();
  foundRow = answer.row;
  await turnTo(answer.page);
  find('tr[aria-current="true"]')?.scrollIntoView({ block: "center" });
}

// `select` makes form.js put the job's settings into the form.
async function openJob(name) {
  if (await post("open", { job: name })) trigger("select");
}

async function deleteJob() {
  const question = ttsaccel.say("Delete {name}, with its edits, takes and files?", { name: jobName });
  if (confirm(question) && (await post("delete"))) trigger("select");
}

function pauseAllBut(playing) {
  for (const player of element.querySelectorAll("audio, video")) {
    if (player !== playing) player.pause();
  }
}

ttsaccel.translate(element);
find(".previous").onclick = () => turnTo(page - 1);
find(".next").onclick = () => turnTo(page + 1);
find(".page-number").onchange = (event) => turnTo(event.target.valueAsNumber);
find(".flagged").onchange = () => turnTo(1);
find(".parts").onchange = () => turnTo(1);
find(".search").oninput = () => turnTo(1);
find(".go").onsubmit = goToTime;
find(".jobs").onchange = (event) => openJob(event.target.value);
find(".delete").onclick = deleteJob;
find(".resume").onclick = () => post("resume");
element.addEventListener("play", (event) => pauseAllBut(event.target), true);
document.addEventListener("batch-started", () => {
  setRefusal(find(".table-refusal"), undefined);
  refresh();
});
document.addEventListener("click", (event) => {
  if (!event.target.closest("#stop-render")) return;
  pauseAllBut(null);
  post("stop");
});
// After a reload the form is the job's again, so a refusal that has been seen is about nothing on the page.
window.addEventListener("pagehide", () => {
  if (!find(".failure .note")?.checkVisibility()) return;
  fetch("batch/dismiss", { method: "POST", headers: JSON_HEADERS, body: "{}", keepalive: true });
});
refresh();
