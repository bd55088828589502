// Puts a job's files and settings back into the controls of both tabs: when the page loads, when a job is opened, and
// when the file of another job is uploaded. Returns each control's new value, and last a note.
async (occasion, names, values) => {
  const UNCHANGED = { __type__: "update" };
  const current = Object.fromEntries(names.map((name, index) => [name, values[index]]));
  const nothing = [...names.map(() => UNCHANGED), ""];
  const fileName = (form) => form?.file?.path.split(/[\\/]/).pop();
  const comparable = (value) => JSON.stringify(value ?? null, (_, part) => part?.path ?? (part === "" ? null : part));

  const before = ttsaccel.jobForm; // as it was last rendered or put back
  if (occasion === "render") ttsaccel.jobForm = current;
  if (occasion === "render" || (occasion === "upload" && fileName(current) === fileName(before))) return nothing;

  const query = occasion === "upload" ? `?job=${encodeURIComponent(fileName(current))}` : "";
  const answer = await fetch(`batch/form${query}`).then((response) => response.json()).catch(() => ({}));
  if (!answer.values) return nothing;
  ttsaccel.jobForm = { ...current, ...answer.values };

  // What the user has set since is newer than the job.
  function isNewer(name) {
    if (occasion === "load") return ttsaccel.recall(name) !== null;
    if (occasion === "open") return false;
    return name === "file" || (before !== undefined && comparable(current[name]) !== comparable(before[name]));
  }

  const restored = names.map((name) => (name in answer.values && !isNewer(name) ? answer.values[name] : UNCHANGED));
  const note = ttsaccel.say("This file has a job already. Its voice and settings are back, but for those you changed.");
  return [...restored, occasion === "upload" ? `<p class="note caution" role="status">${note}</p>` : ""];
}
