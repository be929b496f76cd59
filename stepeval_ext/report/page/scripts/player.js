// One audio element serves every clip, so that a page with thousands of them stays quick.

const player = byId("player");
const clipOfButton = new WeakMap();
const LENGTH_TOLERANCE = 0.3;
let pressed = null;
let upNext = [];

function playButton(clip, name) {
  const button = element("button", { className: "play", disabled: !playable(clip) });
  button.setAttribute("aria-label", `Play ${name}`);
  button.setAttribute("aria-pressed", "false");
  clipOfButton.set(button, { ...clip, name });
  button.onclick = () => {
    if (button !== pressed || player.error) playInTurn([button]);
    else if (player.paused) resume();
    else player.pause();
    uncover(button);
  };
  return button;
}

function playInTurn([button, ...rest]) {
  const { audio, name } = clipOfButton.get(button);
  pressed?.setAttribute("aria-pressed", "false");
  [pressed, upNext] = [button, rest];
  URL.revokeObjectURL(player.src);
  player.src = report.links
    ? report.links[audio]
    : URL.createObjectURL(new Blob([decoded(byId(`clip-${audio}`).textContent)], { type: "audio/mpeg" }));
  byId("playing").textContent = name;
  resume();
}

function resume() {
  byId("dock").hidden = player.hidden = false;
  // This fails when another clip starts, or on an error, which the error event reports.
  player.play().catch(() => {});
}

function showPlayError(reason) {
  player.removeAttribute("src");
  player.load();
  player.hidden = true;
  pressed.setAttribute("aria-pressed", "false");
  byId("playing").textContent = `${reason}: ${clipOfButton.get(pressed).name}`;
  pressed = null;
}

byId("close-player").onclick = () => {
  player.pause();
  byId("dock").hidden = true;
  pressed?.focus({ preventScroll: true });
};

for (const event of ["play", "pause"]) {
  player.addEventListener(event, () => pressed?.setAttribute("aria-pressed", !player.paused));
}
player.addEventListener("ended", () => upNext.length && playInTurn(upNext));
player.addEventListener("error", () =>
  showPlayError("The file has moved, or this browser cannot play it"),
);
// A page on disk may not read a linked file to hash it. Its length is all that can be checked.
player.addEventListener("loadedmetadata", () => {
  const { seconds } = clipOfButton.get(pressed);
  const gap = Math.abs(player.duration - seconds);
  if (report.links && seconds && Number.isFinite(gap) && gap > LENGTH_TOLERANCE) {
    showPlayError("The file is no longer the clip that was judged");
  }
});
