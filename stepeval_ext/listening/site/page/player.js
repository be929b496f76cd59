// A button that plays one recording, and knows whether all of it was heard.
const UNPLAYED_SECONDS = 0.25; // browsers report the played ranges only roughly

class Player {
  // `name` is a key of WORDS.
  constructor(recordings, path, name, onChange) {
    Object.assign(this, { recordings, path, name, onChange, heard: false, sounding: false });
    this.audio = new Audio();
    this.button = element("button", { type: "button", className: "player" });
    this.button.append(element("i"), element("strong"), element("span"));
    // `ended` also comes after a skip on a phone's lock screen, and in Firefox with no audio device.
    this.audio.addEventListener("ended", () => {
      this.heard ||= !this.audio.error && this.audio.duration - this.playedSeconds() < UNPLAYED_SECONDS;
    });
    for (const type of ["play", "playing", "waiting", "pause", "ended", "error"]) {
      this.audio.addEventListener(type, () => {
        this.sounding = type === "playing";
        onChange();
      });
    }
    this.audio.addEventListener("timeupdate", () => {
      this.button.style.setProperty("--played", this.audio.currentTime / this.audio.duration || 0);
    });
  }

  get started() {
    return !this.audio.paused && !this.audio.error;
  }

  // A key of WORDS.
  get status() {
    if (!this.recordings.address(this.path)) return this.recordings.failing ? "waiting" : "loading";
    if (this.audio.error) return "unplayable";
    if (this.started) return this.sounding ? "pause" : "loading";
    return this.heard ? "replay" : "play";
  }

  playedSeconds() {
    const { played } = this.audio;
    let seconds = 0;
    for (let n = 0; n < played.length; n++) seconds += played.end(n) - played.start(n);
    return seconds;
  }

  toggle() {
    if (this.started) return this.audio.pause();
    if (this.audio.error) {
      // What was fetched may have been something else, such as a hotel's page for logging in.
      this.release();
      this.recordings.drop(this.path);
      this.onChange();
    }
    const address = this.recordings.address(this.path);
    if (!address) return;
    if (!this.audio.hasAttribute("src")) this.audio.src = address;
    this.audio.play().catch(() => {}); // a failure also comes as an `error` event
  }

  release() {
    this.audio.removeAttribute("src");
    this.audio.load();
  }

  draw() {
    const [, name, action] = this.button.children;
    say(name, this.name);
    say(action, this.status);
    this.button.dataset.status = this.status;
    this.button.classList.toggle("heard", this.heard);
  }
}
