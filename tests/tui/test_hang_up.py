import os
import pty
import signal
import subprocess
import sys

# A session of its own, with the terminal as its controlling one, as under sshd.
LOGIN = """
import os, sys
os.login_tty(0)
os.execv(sys.executable, [sys.executable, "-m", "tracer", *sys.argv[1:]])
"""


def test_the_browser_ends_when_its_terminal_goes_away(samples):
    ours, theirs = pty.openpty()
    words = [sys.executable, "-c", LOGIN, "browse", samples / "attention.onnx"]
    with subprocess.Popen(words, stdin=theirs, env=os.environ | {"TERM": "xterm"}) as browser:
        try:
            os.close(theirs)
            shown = b""
            while b"heads" not in shown:
                shown += os.read(ours, 65536)
            os.close(ours)
            assert browser.wait(timeout=20) == -signal.SIGHUP
        finally:
            browser.kill()
