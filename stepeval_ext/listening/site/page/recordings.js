// Fetches all of a listener's recordings ahead, so that the test goes on when the connection drops.
const FROM_DISK = location.protocol === "file:";

class Recordings {
  constructor(onChange) {
    this.onChange = onChange;
    this.wanted = [];
    this.fetched = new Map();
    this.failing = false;
  }

  // Undefined until the whole recording is here.
  address(path) {
    return FROM_DISK ? path : this.fetched.get(path);
  }

  // Fetches these in order, and frees all others.
  keep(paths) {
    this.wanted = paths;
    for (const path of this.fetched.keys()) if (!paths.includes(path)) this.drop(path);
    if (!this.fetching) this.fetchAll();
  }

  drop(path) {
    if (this.fetched.has(path)) URL.revokeObjectURL(this.fetched.get(path));
    this.fetched.delete(path);
  }

  async fetchAll() {
    this.fetching = true;
    for (let path; (path = this.wanted.find((each) => !this.address(each))); ) {
      try {
        const sound = new Blob([await fetchBlob(path)], { type: "audio/wav" });
        this.fetched.set(path, URL.createObjectURL(sound));
        this.failing = false;
      } catch {
        this.failing = true;
      }
      this.onChange();
      if (this.failing) await waitToRetry();
    }
    this.fetching = this.failing = false;
  }
}
