// The test's own server sends `true` instead.
const SERVED = false;
