// The table's rows, each with its editor, player and takes. A user's words are only ever set as text.
const ROW = `
  <td>
    <span class="time"></span><span class="chapter" dir="auto"></span><a class="file" download></a>
    <span class="place"><span class="where"></span> · <span class="voice"></span></span>
  </td>
  <td>
    <textarea dir="auto" rows="2"></textarea>
    <button class="save" hidden data-say>Save and render</button>
    <p class="note error refusal" role="alert" hidden></p>
    <p class="remarks" dir="auto"></p>
  </td>
  <td><span class="status"></span><span class="overflow"></span></td>
  <td><div class="take">
    <audio controls preload="metadata"></audio>
    <select aria-label="Take"></select>
    <button class="retake" data-say>Retake</button>
  </div></td>`;

// Unsaved texts, by job and row, so that neither turning the page nor a reload loses them.
const drafts = ttsaccel.recall("drafts") ?? {};

function noteDraft(line) {
  const editor = line.querySelector("textarea");
  const isSaved = editor.value.trim() === editor.defaultValue.trim();
  line.querySelector(".save").hidden = isSaved;
  const draft = isSaved ? undefined : editor.value;
  if (drafts[line.dataset.key] === draft) return;
  drafts[line.dataset.key] = draft;
  ttsaccel.keep("drafts", drafts);
}

function createRow(row, key) {
  const line = document.createElement("tr");
  line.innerHTML = ROW;
  ttsaccel.translate(line);
  line.dataset.key = key;
  const editor = line.querySelector("textarea");
  const save = line.querySelector(".save");
  const takes = line.querySelector("select");
  const act = (action, body) => post(action, { row: row.id, ...body }, line.querySelector(".refusal"));

  editor.oninput = () => {
    setRefusal(line.querySelector(".refusal"), undefined);
    noteDraft(line);
  };
  save.onclick = () => act("edit", { text: editor.value });
  takes.onchange = () => act("retake", { take: Number(takes.value) });
  line.querySelector(".retake").onclick = (event) => {
    if (event.detail > 1) return; // a fast model has made the take between the two clicks of a double click
    act("retake", { text: save.hidden ? null : editor.value });
  };
  return line;
}

function updateRow(line, row) {
  line.dataset.status = row.status;
  line.ariaCurrent = String(row.id === foundRow);
  for (const name of ["time", "chapter", "file", "where", "voice"]) setText(line.querySelector(`.${name}`), row[name]);
  if (row.file_url) line.querySelector(".file").setAttribute("href", row.file_url);
  else line.querySelector(".file").removeAttribute("href");
  setText(line.querySelector(".status"), row.status_text);
  setText(line.querySelector(".remarks"), row.remarks.join("\n"));
  const overflow = ttsaccel.say("{seconds} s over", { seconds: row.overflow.toFixed(2) });
  setText(line.querySelector(".overflow"), row.overflow ? overflow : "");
  setUrl(line.querySelector("audio"), "src", row.audio);

  const editor = line.querySelector("textarea");
  editor.ariaLabel = ttsaccel.say("Text of {where}", { where: row.where });
  if (editor.defaultValue !== row.text) {
    editor.defaultValue = row.text;
    editor.value = drafts[line.dataset.key] ?? row.text;
    noteDraft(line);
  }

  const takes = line.querySelector("select");
  const numbers = Array.from({ length: row.takes }, (_, index) => index + 1);
  setOptions(takes, numbers.map((number) => [number, ttsaccel.say("Take {number}", { number })]));
  if (takes.value !== String(row.take)) takes.value = row.take;
  takes.hidden = row.takes < 2;
}

function showRows(rows) {
  const body = find("tbody");
  const present = new Map([...body.rows].map((line) => [line.dataset.key, line]));
  const lines = rows.map((row) => {
    const key = `${jobName}/${row.id}`;
    const line = present.get(key) ?? createRow(row, key);
    updateRow(line, row);
    return line;
  });
  setChildren(body, lines);
  find(".no-rows").hidden = rows.length > 0;
}
