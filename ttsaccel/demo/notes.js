// A red note is about the inputs as they were, so it goes when the user changes one in the same tab.
// It is only hidden: Gradio would not draw it again if the next answer were the same.
function hideErrors(event, hidden) {
  const tab = event.target.closest?.("[role=tabpanel]");
  for (const note of tab?.querySelectorAll(".readout .note.error") ?? []) note.hidden = hidden;
}

function removeClipErrors() {
  for (const note of document.querySelectorAll(".clip > .note.error")) note.remove();
}

for (const type of ["input", "drop"]) document.addEventListener(type, (event) => hideErrors(event, true), true);
document.addEventListener("click", (event) => {
  if (event.target.closest("#examples button")) hideErrors(event, true);
  if (event.target.closest(".needs-uploads")) hideErrors(event, false);
  if (event.target.closest(".needs-uploads, .clip .source-selection, input[type=radio]")) removeClipErrors();
}, true);
