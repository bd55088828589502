// The Batch tab's progress, files and table of rows. The job lives on the server, and this asks for its state again and
// again, so a reload or a lost connection costs nothing. Gradio supplies `element`.
// A row's words are only ever set as text. `status` and `files` are HTML that markup.py has escaped.
const BUSY_INTERVAL = 300; // ms between requests while a job runs
const IDLE_INTERVAL = 2000;
const ROW = `
  <td><span class="where"></span><span class="voice"></span></td>
  <td>
    <textarea dir="auto" rows="2"></textarea>
    <button class="save" hidden>Save and render</button>
    <p class="note error refusal" role="alert" hidden></p>
    <p class="remarks" dir="auto"></p>
  </td>
  <td class="status"></td>
  <td class="overflow"></td>
  <td><div class="take">
    <audio controls preload="metadata"></audio>
    <select aria-label="Take"></select>
    <button class="retake">Retake</button>
  </div></td>`;

const find = (selector) => element.querySelector(selector);
let timer;
let requests = 0;
let page = 1;
let shownPage;

// Each of these touches the page only if the value has changed, so as not to disturb a player or a selection.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setHtml(node, html) {
  if (node.shown !== html) node.innerHTML = html;
  node.shown = html;
}

function setUrl(node, attribute, url) {
  node.hidden = !url;
  if (!url) node.pause?.();
  else if (node.getAttribute(attribute) !== url) node.setAttribute(attribute, url);
}

// Returns why the server refused, if it did.
async function post(action, body = {}) {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(`batch/${action}`, { method: "POST", headers, body: JSON.stringify(body) });
    const answer = await response.json();
    await refresh();
    return answer.error;
  } catch {
    return "The demo cannot be reached. Try again when it is back.";
  }
}

function createRow(row) {
  const line = document.createElement("tr");
  line.innerHTML = ROW;
  line.dataset.id = row.id;
  const editor = line.querySelector("textarea");
  const save = line.querySelector(".save");
  const refusal = line.querySelector(".refusal");
  const takes = line.querySelector("select");

  async function act(action, body) {
    const error = await post(action, { row: row.id, ...body });
    refusal.hidden = !error;
    refusal.textContent = error ?? "";
  }

  editor.oninput = () => {
    save.hidden = editor.value.trim() === editor.defaultValue;
  };
  save.onclick = () => act("edit", { text: editor.value });
  line.querySelector(".retake").onclick = () => act("retake");
  takes.onchange = () => act("retake", { take: Number(takes.value) });
  return line;
}

function updateRow(line, row) {
  line.dataset.status = row.status;
  setText(line.querySelector(".where"), row.where);
  setText(line.querySelector(".voice"), row.voice);
  setText(line.querySelector(".status"), row.status);
  setText(line.querySelector(".remarks"), row.remarks.join("\n"));
  setText(line.querySelector(".overflow"), row.overflow ? `${row.overflow.toFixed(2)} s` : "");
  setUrl(line.querySelector("audio"), "src", row.audio);

  // Once the user has typed, the browser leaves `value` alone when `defaultValue` changes.
  const editor = line.querySelector("textarea");
  editor.ariaLabel = `Text of ${row.where}`;
  if (editor.defaultValue !== row.text) editor.defaultValue = row.text;
  editor.oninput();

  const takes = line.querySelector("select");
  while (takes.length < row.takes) takes.add(new Option(`Take ${takes.length + 1}`, takes.length + 1));
  if (takes.length > row.takes) takes.length = row.takes;
  if (takes.value !== String(row.take)) takes.value = row.take;
  takes.hidden = row.takes < 2;
}

// Rows that were typed in are remembered, so that turning the page loses no unsaved text.
const drafts = new Map();

function showRows(rows) {
  const body = find("tbody");
  const wanted = new Set(rows.map((row) => row.id));
  for (const line of [...body.rows]) {
    if (wanted.has(line.dataset.id)) continue;
    if (!line.querySelector(".save").hidden) drafts.set(line.dataset.id, line);
    line.remove();
  }
  rows.forEach((row, index) => {
    const present = [...body.rows].find((line) => line.dataset.id === row.id);
    const line = present ?? drafts.get(row.id) ?? createRow(row);
    drafts.delete(row.id);
    if (body.rows[index] !== line) body.insertBefore(line, body.rows[index] ?? null);
    updateRow(line, row);
  });
}

function show(state) {
  element.dataset.running = state.running;
  setHtml(find("#progress"), state.status);
  setHtml(find("#files"), state.files);
  setUrl(find(".download"), "href", state.download);
  setUrl(find(".export"), "href", state.manifest);
  find(".resume").hidden = !state.resumable;
  find(".rows").hidden = !state.row_count;

  page = state.page;
  if (shownPage !== page) find(".page-number").value = page;
  shownPage = page;
  setText(find(".page-count"), String(state.page_count));
  find(".previous").disabled = page === 1;
  find(".next").disabled = page === state.page_count;
  showRows(state.rows);
}

async function refresh() {
  clearTimeout(timer);
  requests += 1;
  const request = requests;
  let state;
  try {
    const response = await fetch(`batch/state?page=${page}&flagged=${find(".flagged").checked}`);
    if (response.ok) state = await response.json();
  } catch {
    state = undefined;
  }
  if (request !== requests) return; // a later request has taken over
  timer = setTimeout(refresh, state?.running ? BUSY_INTERVAL : IDLE_INTERVAL);
  if (state) show(state);
  else setHtml(find("#progress"), '<p class="note caution">The connection is lost. A running job goes on.</p>');
}

function turnTo(number) {
  page = Math.min(Math.max(1, Math.floor(number) || 1), 1e6);
  shownPage = undefined;
  refresh();
}

function pauseAllBut(playing) {
  for (const player of element.querySelectorAll("audio, video")) {
    if (player !== playing) player.pause();
  }
}

find(".previous").onclick = () => turnTo(page - 1);
find(".next").onclick = () => turnTo(page + 1);
find(".page-number").onchange = (event) => turnTo(event.target.valueAsNumber);
find(".flagged").onchange = () => turnTo(1);
find(".resume").onclick = () => post("resume");
element.addEventListener("play", (event) => pauseAllBut(event.target), true);
document.addEventListener("batch-started", refresh);
document.addEventListener("click", (event) => {
  if (!event.target.closest("#stop-render")) return;
  pauseAllBut(null);
  post("stop");
});
refresh();
