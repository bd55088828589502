// Plays speech while it is being made. Gradio's own streamed audio needs an ffmpeg program on the server.
const LEAD = 0.08; // seconds of slack before a chunk that finds nothing playing
let element;
let rate;
let context;
let playing;

function silence() {
  playing?.output.disconnect();
  playing = undefined;
  element.dataset.state = "idle";
}

// Gradio keeps the finished speech's media element in a shadow root.
function pauseReplay() {
  for (const node of document.querySelectorAll("#speech, #speech *")) {
    (node.shadowRoot ?? node).querySelector("audio")?.pause();
  }
}

function show(playback) {
  if (playback !== playing) return;
  const left = Math.max(0, playback.end / rate - context.currentTime);
  const made = playback.samples / rate;
  const played = Math.max(0, made - left);
  if (playback.whole && !left) return silence();
  element.dataset.state = made ? "playing" : "waiting";
  element.querySelector("progress").value = made ? played / made : 0;
  element.querySelector(".time").textContent = `${played.toFixed(1)} / ${made.toFixed(1)} s`;
  setTimeout(show, 50, playback);
}

function schedule(playback, samples) {
  const buffer = new AudioBuffer({ length: samples.length, sampleRate: rate });
  buffer.copyToChannel(samples, 0);
  const source = new AudioBufferSourceNode(context, { buffer });
  source.connect(playback.output);
  // Counted in whole samples, so that chunks meet without a click.
  const ranDry = playback.end <= context.currentTime * rate;
  if (ranDry) playback.end = Math.ceil((context.currentTime + LEAD) * rate);
  source.start(playback.end / rate);
  playback.end += samples.length;
  playback.samples += samples.length;
}

// Gradio calls this when the player is on the page. `showSpeech` makes it fetch the tab's last speech.
ttsaccel.attachPlayer = (playerElement, sampleRate, showSpeech) => {
  element = playerElement;
  rate = sampleRate;
  ttsaccel.showSpeech = showSpeech;
  ttsaccel.translate(element);
};

// Silences the page. Returns `add`, which takes a chunk of float32 in base64, and `end`.
ttsaccel.startPlayback = () => {
  pauseReplay();
  silence();
  const playback = { output: new GainNode(context), end: 0, samples: 0, whole: false };
  playback.output.connect(context.destination);
  playing = playback;
  show(playback);
  return {
    add(encoded) {
      const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
      if (playback === playing && bytes.length) schedule(playback, new Float32Array(bytes.buffer));
    },
    end() {
      playback.whole = true;
    },
  };
};

function onClick(event) {
  if (event.target.closest("#start-speak")) {
    context ??= new AudioContext({ sampleRate: rate }); // browsers let sound start only from a click
    context.resume();
  }
  if (event.target.closest("#stop-speak, #speech .play-pause-button")) silence();
  if (event.target.closest("#stop-speak")) pauseReplay();
}

document.addEventListener("click", onClick, true);
