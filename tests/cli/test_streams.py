"""What the shell can do to a command: a full disk, a closed stream, a slip of the hand."""

import os
import subprocess
import sys

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and ulimit")


def shell(line, samples):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    words = ["sh", "-c", line.replace("trace", '"$0" -m tracer'), sys.executable]
    done = subprocess.run(words, cwd=samples, env=buffered, capture_output=True, text=True)
    return done.returncode, done.stderr


@needs_linux
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trace attention.onnx > /dev/full", "cannot write the output: No space"),
        ("trace explain attention.onnx - <&-", "closed"),
        ("ulimit -f 1; head -c 2000000 /dev/zero | trace -", "TMPDIR"),
    ],
)
def test_a_stream_that_fails_gives_one_message(line, words, samples):
    status, said = shell(line, samples)
    assert (status, said.count("\n")) == (2, 1)
    assert words in said


@needs_linux
def test_the_status_stands_with_the_output_closed(samples):
    assert shell("trace broken_head.onnx >&-", samples) == (1, "")


def test_a_second_word_is_explained(trace, samples):
    assert trace("chek", samples / "unet.pb").status == 2
    assert "did you mean check?" in trace.err
    assert trace(samples / "unet.pb", samples / "unet_tfjs").status == 2
    assert "trace diff" in trace.err
