// What the browser's tab remembers through a reload.
const ON_THE_SERVER = ["clip", "emo_audio_prompt", "speech"]; // a restart removes what these name
const EXAMPLE_END = 8; // characters
let recalled = false;

ttsaccel.keep = (name, value) => {
  try {
    sessionStorage.setItem(`ttsaccel-${name}`, JSON.stringify(value ?? null));
  } catch {
    sessionStorage.removeItem(`ttsaccel-${name}`); // too large to keep, and the older value would be wrong
  }
};

ttsaccel.recall = (name) => {
  try {
    return JSON.parse(sessionStorage.getItem(`ttsaccel-${name}`));
  } catch {
    return null;
  }
};

// An input that was never changed is not kept, so that it follows the default of whichever model is loaded.
ttsaccel.keepInput = (name, value, initial) => {
  const isInitial = (value ?? "") === (initial ?? "");
  if (recalled && (!isInitial || ttsaccel.recall(name) !== null)) ttsaccel.keep(name, value);
};

// Returns a value, or an update that changes nothing, for each input.
ttsaccel.recallInputs = (inputs) => {
  recalled = true;
  return inputs.map(({ name, choices }) => {
    const value = ttsaccel.recall(name);
    const isOffered = value !== null && (!choices || choices.includes(value));
    return isOffered ? value : { __type__: "update" };
  });
};

// True once, when the text has lost both ends of the example that set the language.
ttsaccel.replacesExample = (text) => {
  const example = ttsaccel.recall("example");
  if (!example) return false;
  if (text.includes(example.slice(0, EXAMPLE_END)) || text.includes(example.slice(-EXAMPLE_END))) return false;
  ttsaccel.keep("example", null);
  return true;
};

const lastInstance = ttsaccel.recall("instance");
ttsaccel.restarted = lastInstance !== null && lastInstance !== ttsaccel.instance;
ttsaccel.keep("instance", ttsaccel.instance);
if (ttsaccel.restarted) {
  for (const name of ON_THE_SERVER) sessionStorage.removeItem(`ttsaccel-${name}`);
}
