"""Time the masking of a new file for a snapshot: python tests/benchmarks/secrets_in_files.py"""

import time

from rltrack.tracker.snapshot_policy import masked

PIECES = [
    *(
        "learning_rate: 0.001\n",
        "api_key: |\n  a\n",
        "token:\n",
        " ",
        "\n",
        "machine ",
        "a1",
        "a1 ",
    ),
    *(
        "machine h login u ",
        "curl ",
        "curl -u ",
        "echo a|",
        "docker login ",
        "token=[",
        "token=[a,",
    ),
    *("<token>", 'token="""', "name: token ", "a1b2c3d4e5f6a7b8 ", "token a1b2c3d4e5f6a7b8 "),
    *('-----BEGIN PRIVATE KEY-----"', "-----BEGIN PRIVATE KEY-----\n", "  key: a\n"),
]


def milliseconds(piece, size):
    data = ("a" * (size // 10) + ":\n" + piece * (size // len(piece))).encode()
    began = time.process_time()
    masked("config.yaml", data, b"")
    return (time.process_time() - began) * 1e3


if __name__ == "__main__":
    for piece in PIECES:
        small, large = milliseconds(piece, 10**5), milliseconds(piece, 10**6)
        print(f"{piece!r:36} 100 kB: {small:4.0f} ms   1 MB: {large:4.0f} ms")
