() => {
  // Gradio answers a clip that is not audio with a list of MIME types, so we turn it away first, in our own words.
  function check(event) {
    const block = event.target.closest?.(".clip");
    const file = (event.dataTransfer ?? event.target).files?.[0];
    if (!block || !file) return;
    block.querySelector(".note.error")?.remove();
    if (file.type.startsWith("audio/")) return;

    event.preventDefault();
    event.stopPropagation();
    const note = document.createElement("p");
    note.className = "note error";
    note.role = "alert";
    note.textContent = `${file.name} is not an audio file. Upload a WAV, MP3, M4A, FLAC or Ogg file, or record a clip.`;
    block.append(note);
  }

  document.addEventListener("change", check, true);
  document.addEventListener("drop", check, true);
}
