// Plays speech while it is being made. Gradio's own streamed audio needs an ffmpeg program on the server.
// Gradio supplies `element`, `props` and `watch`. The value is the token of a task, whose sound is raw float32.
const LEAD = 0.08; // seconds of slack before a chunk that finds nothing playing
let context;
let playing;

function silence() {
  playing?.abort.abort();
  playing?.output.disconnect();
  playing = undefined;
  element.dataset.state = "idle";
}

function pauseReplay() {
  document.querySelector('#speech button[aria-label="Pause"]')?.click();
}

function show(playback) {
  if (playback !== playing) return;
  const left = Math.max(0, playback.end / props.rate - context.currentTime);
  const made = playback.samples / props.rate;
  const played = Math.max(0, made - left);
  if (playback.whole && !left) return silence();
  element.dataset.state = made ? "playing" : "waiting";
  element.querySelector("progress").value = made ? played / made : 0;
  element.querySelector("span").textContent = `${played.toFixed(1)} of ${made.toFixed(1)} s`;
  setTimeout(show, 50, playback);
}

function schedule(playback, samples) {
  const buffer = new AudioBuffer({ length: samples.length, sampleRate: props.rate });
  buffer.copyToChannel(samples, 0);
  const source = new AudioBufferSourceNode(context, { buffer });
  source.connect(playback.output);
  // Counted in whole samples, so that chunks meet without a click.
  const ranDry = playback.end <= context.currentTime * props.rate;
  if (ranDry) playback.end = Math.ceil((context.currentTime + LEAD) * props.rate);
  source.start(playback.end / props.rate);
  playback.end += samples.length;
  playback.samples += samples.length;
}

async function play(token) {
  pauseReplay();
  silence();
  const playback = { abort: new AbortController(), output: new GainNode(context), end: 0, samples: 0, whole: false };
  playback.output.connect(context.destination);
  playing = playback;
  show(playback);
  try {
    const reader = (await fetch(`sound/${token}`, { signal: playback.abort.signal })).body.getReader();
    let rest = new Uint8Array(); // the network may cut a sample in two
    while (true) {
      const part = await reader.read();
      if (part.done) break;
      const bytes = new Uint8Array(rest.length + part.value.length);
      bytes.set(rest);
      bytes.set(part.value, rest.length);
      const count = Math.floor(bytes.length / 4);
      rest = bytes.slice(4 * count);
      if (count) schedule(playback, new Float32Array(bytes.buffer, 0, count));
    }
  } catch (error) {
    if (error.name !== "AbortError") throw error;
  } finally {
    playback.whole = true;
  }
}

// Browsers let sound start only from a click.
document.addEventListener(
  "click",
  (event) => {
    context ??= new AudioContext({ sampleRate: props.rate });
    context.resume();
    if (event.target.closest("#stop-speak, #speech button")) silence();
    if (event.target.closest("#stop-speak")) pauseReplay();
  },
  true,
);
watch("value", () => props.value && play(props.value));
