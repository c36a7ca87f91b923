"""Time scrubbing: python tests/benchmarks/scrub.py"""

import time

from rltrack.records.scrub import scrub

HOSTILE = [
    *("a", "://", "://a:", "a=", "token=", "token='", "--token ", "eyJ", "eyJaaaaaaaaa-", "hf_"),
    *("@", "://@", "/home/", "Bearer ", " ", "token=${", "-----BEGIN PRIVATE KEY-----", "C:\\"),
]


def seconds(value, repeats=1):
    began = time.process_time()
    for _ in range(repeats):
        scrub(value)
    return (time.process_time() - began) / repeats


if __name__ == "__main__":
    config = {f"setting_{number}": number / 7 for number in range(30)}
    print(f"30 numeric settings: {seconds(config, 2000) * 1e6:.0f} µs")
    for piece in HOSTILE:
        small, large = (seconds("@://=" + piece * (n // len(piece))) for n in (10**5, 10**6))
        print(f"{piece!r:32} 100 kB: {small * 1e3:4.0f} ms   1 MB: {large * 1e3:4.0f} ms")
