// Requests that end in an error, and do not hang, when the connection is lost.
const RETRY_MS = 2000;
const SILENCE_MS = 15000;

// The server will not accept this request, however often it is sent.
class Refusal extends Error {}

const waitToRetry = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

// The limit is on the time between two pieces, since a long recording may come slowly.
async function fetchBlob(path, options = {}) {
  const timeout = new AbortController();
  const newTimer = () => setTimeout(() => timeout.abort(), SILENCE_MS);
  let timer = newTimer();
  try {
    const response = await fetch(path, { ...options, signal: timeout.signal });
    if (!response.ok) throw new (response.status === 400 ? Refusal : Error)(response.statusText);
    const reader = response.body.getReader();
    const pieces = [];
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
      pieces.push(piece.value);
      clearTimeout(timer);
      timer = newTimer();
    }
    return new Blob(pieces);
  } finally {
    clearTimeout(timer);
  }
}

async function post(path, fields) {
  const body = JSON.stringify({ test: TEST.id, ...fields });
  const reply = await fetchBlob(path, { method: "POST", headers: { "Content-Type": "application/json" }, body });
  return JSON.parse(await reply.text());
}
