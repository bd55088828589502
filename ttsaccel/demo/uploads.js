// Lets in every clip that the server can decode, and makes buttons wait for the uploads that they need.
const MAY_HAVE_SOUND = /^(audio\/|video\/|application\/(ogg|mp4|octet-stream)$|$)/; // a CAF often has no type
const SETTLE = 300; // ms for Gradio to put a finished upload into its component
const waiting = new Set(); // buttons
let uploads = 0;

// Gradio takes only audio/* types, and answers others with a list of them.
function checkClip(event) {
  const block = event.target.closest?.(".clip");
  const file = (event.dataTransfer ?? event.target).files?.[0];
  if (!block || !file) return;
  block.querySelector(".note.error")?.remove();
  if (file.type.startsWith("audio/")) return;

  event.preventDefault();
  event.stopPropagation();
  if (MAY_HAVE_SOUND.test(file.type)) offerAsAudio(block, file);
  else refuse(block, file);
}

function offerAsAudio(block, file) {
  const input = block.querySelector("input[type=file]");
  if (!input) return;
  const transfer = new DataTransfer();
  transfer.items.add(new File([file], file.name, { type: "audio/unknown" }));
  input.files = transfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
}

function refuse(block, file) {
  const note = document.createElement("p");
  note.className = "note error";
  note.role = "alert";
  note.textContent = ttsaccel.say("{name} is not an audio file. Upload a WAV, MP3, M4A, FLAC or Ogg file, or record a clip.", file);
  block.append(note);
}

function stopWaiting(buttons) {
  for (const button of buttons) {
    waiting.delete(button);
    delete button.dataset.waiting;
  }
}

ttsaccel.trackUpload = (request) => {
  function ended(succeeded) {
    uploads -= 1;
    if (succeeded && uploads) return;
    const buttons = [...waiting];
    stopWaiting(buttons);
    if (succeeded) buttons.forEach((button) => button.click());
  }

  uploads += 1;
  request.then(
    (response) => setTimeout(ended, SETTLE, response.ok),
    () => ended(false),
  );
  return request;
};

function onClick(event) {
  if (event.target.matches(".clip input[type=file]")) event.target.accept = ""; // or the chooser would hide films
  const stop = event.target.closest(".stops-work");
  if (stop) stopWaiting(stop.closest("[role=tabpanel]").querySelectorAll(".needs-uploads"));
  const button = event.target.closest(".needs-uploads");
  if (!button || !uploads) return;
  event.stopImmediatePropagation();
  button.dataset.waiting = ttsaccel.say("Waiting for the upload…");
  waiting.add(button);
}

document.addEventListener("change", checkClip, true);
document.addEventListener("drop", checkClip, true);
document.addEventListener("click", onClick, true);
