// A button that plays one recording, and knows whether all of it was heard.
const UNPLAYED_SECONDS = 0.25; // browsers report the played ranges only roughly

class Player {
  // `name` is a key of WORDS.
  constructor(path, name, onChange) {
    this.name = name;
    this.heard = false;
    this.audio = new Audio(path);
    this.button = element("button", { type: "button", className: "player" });
    this.button.append(element("i"), element("strong"), element("span"));
    // `ended` also comes after a skip on a phone's lock screen, and in Firefox with no audio device.
    this.audio.addEventListener("ended", () => {
      this.heard ||= !this.audio.error && this.audio.duration - this.playedSeconds() < UNPLAYED_SECONDS;
    });
    for (const event of ["play", "pause", "ended", "error"]) this.audio.addEventListener(event, onChange);
    this.audio.addEventListener("timeupdate", () => {
      this.button.style.setProperty("--played", this.audio.currentTime / this.audio.duration || 0);
    });
  }

  get playing() {
    return !this.audio.paused && !this.audio.error;
  }

  playedSeconds() {
    const { played } = this.audio;
    let seconds = 0;
    for (let n = 0; n < played.length; n++) seconds += played.end(n) - played.start(n);
    return seconds;
  }

  toggle() {
    if (this.playing) return this.audio.pause();
    if (this.audio.error) this.audio.load();
    this.audio.play().catch(() => {}); // a failure also comes as an `error` event
  }

  release() {
    this.audio.removeAttribute("src");
    this.audio.load();
  }

  draw(say) {
    const [, name, action] = this.button.children;
    const idle = this.audio.error ? "unplayable" : this.heard ? "replay" : "play";
    name.textContent = say(this.name);
    action.textContent = say(this.playing ? "pause" : idle);
    this.button.classList.toggle("playing", this.playing);
    this.button.classList.toggle("heard", this.heard);
  }
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
