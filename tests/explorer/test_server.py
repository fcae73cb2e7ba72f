import json
import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser
from pathlib import Path
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import pytest

import graphconv
from graphconv.explorer import ModelExplorerServer, SingletonModelExplorerServer, client, server
from tests.explorer.pages import ask, page_data
from tests.graphs import chain
from tests.support import TWINS, graphconv_command

pytestmark = pytest.mark.needs("model_explorer")


def quiet(kind=ModelExplorerServer, port=0):
    return kind(open_in_browser=False, port=port)


def get(url):
    with build_opener(ProxyHandler({})).open(url) as response:
        return response.read().decode()


def stops(port):
    deadline = time.monotonic() + 60
    while client.answers(port) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not client.answers(port)


def test_it_answers_at_once_opens_a_tab_and_cleans_up_after_an_exception(monkeypatch):
    tabs = []
    monkeypatch.setattr(webbrowser, "open_new_tab", tabs.append)

    def use():
        with running:
            assert '"graphconv"' in get(f"{running.url}api/v1/get_extensions")
            assert '"runningVersion": ""' in get(f"{running.url}api/v1/check_new_version")
            raise KeyError(page_data(graphconv.view(chain(1)))["models"][0]["url"])

    running = ModelExplorerServer(port=0)
    with pytest.raises(KeyError) as raised:
        use()
    assert tabs == [f"http://localhost:{running.port}/"]
    assert not client.answers(running.port)
    assert not Path(raised.value.args[0]).parent.parent.exists()


def test_it_serves_its_own_files_alone_and_only_to_its_own_page(tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("private")
    with quiet() as running:
        url = graphconv.view(chain(1))
        assert len(url) < 40
        own = page_data(url)["models"][0]["url"]
        read = "/api/v1/read_text_file?path="
        assert ask(running.port, read + own)[0] == 200
        climbing = f"{Path(own).parent}{'/..' * 20}{private}"
        command = json.dumps(
            {"extensionId": "graphconv", "cmdId": "convert", "modelPath": str(TWINS / "unet/ort.onnx")}
        )
        refused = [
            ask(running.port, f"{read}{private}"),
            ask(running.port, read + climbing),
            ask(running.port, f"/api/v1/send_command?json={quote(command)}"),
            ask(running.port, "/apipost/v1/send_command", {"Content-Type": "application/json"}, command),
            ask(running.port, read + own, {"Host": f"other.example:{running.port}"}),
            ask(running.port, read + own, {"Origin": "http://other.example"}),
        ]
    assert [status for status, _, _ in refused] == [403] * len(refused)


def test_nested_blocks_share_one_server():
    with quiet(SingletonModelExplorerServer) as outer:
        with quiet(SingletonModelExplorerServer) as inner:
            assert inner is outer
        assert client.answers(outer.port)
    assert not client.answers(outer.port)
    assert SingletonModelExplorerServer.server is None


def test_view_finds_the_server_of_another_program(monkeypatch, tmp_path):
    with quiet() as running, monkeypatch.context() as patch:
        patch.setattr("graphconv.explorer.viewing.open_servers", [])
        patch.setattr(client, "USUAL_PORTS", [running.port])
        patch.setattr("tempfile.tempdir", str(tmp_path))
        (model,) = page_data(graphconv.view(chain(1, name="sent")))["models"]
        assert "sent" in ask(running.port, f"/api/v1/read_text_file?path={model['url']}")[1]
        assert graphconv.view(chain(1), port=running.port).startswith(running.url)


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(graphconv.GraphconvError, match=f"port {port} is taken"):
            quiet(SingletonModelExplorerServer, port).__enter__()
        result = graphconv_command("view", TWINS / "lenet/nnabla.nnp", "--port", port, "--no-browser")
    assert (result.returncode, f"port {port} is taken" in result.stderr) == (2, True)
    assert (SingletonModelExplorerServer.num_open, server.open_servers) == (0, [])


def test_a_server_that_cannot_start_says_why(monkeypatch, tmp_path):
    (tmp_path / "model_explorer.py").write_text("raise RuntimeError('a broken install')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(graphconv.GraphconvError, match=r"died with exit code 1: .*a broken install"):
        quiet().__enter__()
    assert not server.open_servers


def test_a_server_that_dies_later_is_noticed():
    def use():
        with quiet() as running:
            running._process.kill()
            running._process.wait()
            graphconv.view(chain(1))

    with pytest.raises(graphconv.GraphconvError, match="died"):
        use()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(("ending", "code"), [("SIGINT", 0), ("SIGKILL", -9)])
def test_the_command_leaves_no_server_however_it_ends(ending, code):
    command = [
        sys.executable,
        "-m",
        "graphconv",
        "view",
        *[TWINS / "lenet/megengine.mge"] * 2,
        "--port=0",
        "--no-browser",
    ]
    interruptible = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **interruptible) as process:
        try:
            assert any(line.startswith("same") for line in process.stdout)
            url = next(line for line in process.stdout if line.startswith("http"))
            port = int(url.split(":")[2].split("/")[0])
            assert client.answers(port)
        finally:
            process.send_signal(getattr(signal, ending))
    assert process.returncode == code
    assert stops(port)
