// The page's language, as language.py chose it.

// Gradio words its own parts, and looks our labels up, by the browser's language.
const chinese = ttsaccel.language === "zh-CN";
if (chinese || navigator.language.startsWith("zh")) {
  Object.defineProperty(navigator, "language", { value: ttsaccel.language });
}

// Returns plain text, with each {name} filled from `values`.
ttsaccel.say = (english, values = {}) => {
  const template = Object.hasOwn(ttsaccel.translations, english) ? ttsaccel.translations[english] : english;
  return template.replace(/\{(\w+)\}/g, (_, name) => values[name]);
};

// Translates fixed HTML, once: the text of each element with data-say, and every aria-label and placeholder.
ttsaccel.translate = (root) => {
  for (const node of root.querySelectorAll("[data-say]")) node.textContent = ttsaccel.say(node.textContent);
  for (const name of ["aria-label", "placeholder"]) {
    for (const node of root.querySelectorAll(`[${name}]`)) node.setAttribute(name, ttsaccel.say(node.getAttribute(name)));
  }
};

const captions = { "--examples": ttsaccel.say("Examples"), "--spoken": ttsaccel.say("As it will be spoken") };
for (const [name, text] of Object.entries(captions)) document.documentElement.style.setProperty(name, JSON.stringify(text));
document.documentElement.lang = ttsaccel.language;
document.addEventListener("click", (event) => {
  if (!event.target.closest("#language-switch")) return;
  const year = 365 * 86400;
  document.cookie = `${ttsaccel.languageCookie}=${chinese ? "en" : "zh-CN"}; max-age=${year}; samesite=strict`;
  location.reload();
});
