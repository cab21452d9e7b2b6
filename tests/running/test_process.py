"""The runtime's own process: its noise, its time limit and its crashes."""

import os
import signal
import subprocess
import sys
import time

import pytest

RELU = "g (float[2] x) => (float[2] y) { y = Relu (x) }"


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a module in onnxruntime's place, for the worker only."""

    def install(text):
        (tmp_path / "modules").mkdir()
        header = "import os, sys, time\ndef disable_telemetry_events():\n"
        (tmp_path / "modules" / "onnxruntime.py").write_text(f"{header}    {text}\n")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path / "modules"))

    return install


def test_the_command_imports_no_framework_itself(model, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise SystemExit('a stray module was imported')")
    code = (
        "import sys; from tracer.cli.main import main; status = main(sys.argv[1:]); "
        "sys.exit(status + 10 * bool({'onnx', 'onnxruntime'} & set(sys.modules)))"
    )
    command = [sys.executable, "-P", "-c", code, "verify", model(RELU)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "verified" in done.stdout


def test_a_crash_is_a_finding(trace, model, stand_in):
    stand_in("print('last words', flush=True); os.kill(os.getpid(), 9)")
    failure = trace.json("verify", model(RELU))["runs"][0]["failure"]
    assert (trace.status, failure["kind"]) == (3, "crashed")
    assert "last words" in failure["message"]


def test_a_hang_is_stopped(trace, model, stand_in):
    stand_in("time.sleep(600)")
    failure = trace.json("verify", model(RELU), "--timeout", "0.5")["runs"][0]["failure"]
    assert (trace.status, failure["kind"]) == (3, "timeout")


def waiting_worker(stand_in, tmp_path):
    """Has the worker hang, and gives a function that waits for its process id."""
    note = tmp_path / "pid"
    stand_in(f"os.symlink(str(os.getpid()), {str(note)!r}); time.sleep(600)")

    def pid(command):
        while not note.is_symlink():
            assert command.poll() is None
            time.sleep(0.02)
        return int(os.readlink(note))

    return pid


ENDINGS = [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129), ("SIGKILL", -9)]


def started(*words):
    def heed_signals():
        for one in (signal.SIGINT, signal.SIGHUP):
            signal.signal(one, signal.SIG_DFL)

    command = [sys.executable, "-m", "tracer", *words]
    options = {"start_new_session": True, "preexec_fn": heed_signals}
    return subprocess.Popen(command, stderr=subprocess.PIPE, **options)


def assert_ends_quietly(command, ending, status):
    """A worker that lived on would hold the pipe open. Ctrl-C reaches the whole job."""
    (os.killpg if ending == "SIGINT" else os.kill)(command.pid, getattr(signal, ending))
    assert (command.communicate(timeout=60)[1], command.returncode) == (b"", status)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize(("ending", "status"), ENDINGS)
def test_a_signal_leaves_no_worker_and_no_inputs(
    model, stand_in, tmp_path, monkeypatch, ending, status
):
    pid, temporary = waiting_worker(stand_in, tmp_path), tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    with started("verify", model(RELU), "--verbose") as command:
        pid(command)
        assert os.listdir(temporary)
        assert_ends_quietly(command, ending, status)
    assert os.listdir(temporary) == []


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize(("ending", "status"), ENDINGS[1:])
def test_a_signal_leaves_no_worker_of_check(tmp_path, ending, status):
    pipes = [tmp_path / "one.onnx", tmp_path / "two.onnx"]
    for pipe in pipes:
        os.mkfifo(pipe)
    with (
        started("check", *pipes, "--jobs", "2") as command,
        open(pipes[0], "w"),
        open(pipes[1], "w"),
    ):
        assert_ends_quietly(command, ending, status)


@pytest.mark.skipif(sys.platform == "win32", reason="its links need a privilege")
def test_leaving_the_browser_ends_the_worker(model, stand_in, tmp_path):
    pid = waiting_worker(stand_in, tmp_path)
    code = (
        "import sys, threading; from tracer.cli.main import main; "
        "threading.Thread(target=main, args=[sys.argv[1:]], daemon=True).start(); input()"
    )
    words = [sys.executable, "-c", code, "verify", model(RELU), "--verbose"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as command:
        pid(command)
        command.communicate(b"q\n", timeout=60)  # a worker that lived on would hold the pipe open
    assert command.returncode == 0


def test_noise_shows_only_when_asked_for_and_telemetry_is_off(model, stand_in):
    stand_in(
        "print('noise', os.environ['ORT_DISABLE_TELEMETRY'], sys.modules['openvino_telemetry'])"
        "; print('last', flush=True); os._exit(1)"
    )
    command = [sys.executable, "-m", "tracer", "verify", model(RELU), "--json"]
    quiet = subprocess.run(command, capture_output=True, text=True)
    loud = subprocess.run([*command, "--verbose"], capture_output=True, text=True)
    assert quiet.stderr == ""
    assert "noise 1 None" in loud.stderr
    assert "noise" not in loud.stdout + quiet.stdout


def test_lapack_kernels_are_loaded_in_a_fresh_process(trace, tmp_path):
    import jax

    lowered = jax.jit(jax.numpy.linalg.qr).lower(jax.numpy.eye(3))
    (tmp_path / "qr.mlir").write_text(lowered.as_text())
    assert "lapack_" in lowered.as_text()
    assert trace.json("verify", tmp_path / "qr.mlir")["verdict"] == "verified"
