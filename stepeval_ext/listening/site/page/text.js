// Puts words on the page. They are only ever set as text, never as HTML.
const PAGE_LANGUAGES = Object.keys(WORDS.title);
// A task may give its question in more languages. The page's own words are then in English.
const READABLE = [...new Set([...PAGE_LANGUAGES, ...Object.values(TEST.screens).flatMap((s) => Object.keys(s.question))])];
let language =
  history.state?.language ??
  navigator.languages.flatMap((tag) => [tag, tag.split("-")[0]]).find((code) => READABLE.includes(code)) ??
  "en";

const byId = (id) => document.getElementById(id);
const pageLanguage = () => (PAGE_LANGUAGES.includes(language) ? language : "en");
const words = (name) => WORDS[name][pageLanguage()];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Text that is set again loses its selection, and a screen reader reads it out again.
function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// Shows the page's own words.
function say(target, ...names) {
  setText(target, names.map(words).join(""));
}

// Shows text from the test. An empty `lang` means that its language is not known.
function quote(target, text, lang) {
  setText(target, text);
  target.lang = lang;
}

// A text that was given in one language also stands under `en` and `zh`.
function quoteWording(target, wording) {
  const text = wording[language] ?? wording.en;
  const langs = Object.keys(wording).filter((lang) => wording[lang] === text);
  quote(target, text, langs.length === 1 ? langs[0] : (langs.find((lang) => !PAGE_LANGUAGES.includes(lang)) ?? ""));
}

function languageName(code, inLanguage) {
  const english = TEST.languages[code] ?? code;
  try {
    if (!Intl.DisplayNames.supportedLocalesOf(inLanguage).length) return english;
    return new Intl.DisplayNames(inLanguage, { type: "language", fallback: "none" }).of(code) ?? english;
  } catch {
    return english; // a task may name its languages in any way
  }
}
