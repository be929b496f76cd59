"""A system that waits 200 ms for each clip, and gives ten seconds of sound unlike any other."""

import os
import time

import numpy as np

RATE, SECONDS, WAIT = 24000, 10, 0.2


def sound(request, started):
    samples = np.zeros(RATE * SECONDS, np.float32)
    samples[:32] = np.frombuffer(os.urandom(32), np.uint8) / 256
    with open(os.environ["WAITING_LOG"], "a") as log:  # noqa: PTH123
        log.write(f"{os.getpid()} {getattr(request, 'iteration', 0)} {started} {time.time()}\n")
    return samples, RATE


class Waiting:
    def generate(self, request):
        started = time.time()
        time.sleep(WAIT)
        return sound(request, started)

    edit = generate


class Batching:
    """It waits 10 ms more for each further row of a call."""

    batch_size = 16

    def generate_batch(self, requests):
        started = time.time()
        time.sleep(WAIT + 0.01 * (len(requests) - 1))
        return [sound(request, started) for request in requests]

    edit_batch = generate_batch
