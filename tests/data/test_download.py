import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from ctrbench.data.download import SOURCES, Source, download
from ctrbench.errors import RunError, UserError

FILES = {f"{split}.csv": f"label,{split}\n".encode() for split in ("train", "valid", "test")}


def archive(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        for name, rows in files.items():
            packed.writestr(f"../Tiny/{name}", rows)
    return content.getvalue()


@pytest.fixture
def host(monkeypatch):
    """A loopback server that offers the data set `tiny`."""
    state = SimpleNamespace(status=200, body=archive(FILES), unsent=0, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            self.send_response(state.status)
            self.send_header("Content-Length", str(len(state.body) + state.unsent))
            self.end_headers()
            self.wfile.write(state.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        sums = tuple(hashlib.md5(rows).hexdigest() for rows in FILES.values())
        url = f"http://127.0.0.1:{server.server_port}/tiny.zip"
        monkeypatch.setitem(SOURCES, "tiny", Source(url, sums))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


def test_files_are_fetched_once_and_never_replaced(host, tmp_path):
    target = download("Tiny", tmp_path)
    assert {file.name: file.read_bytes() for file in target.iterdir()} == FILES
    assert list(tmp_path.iterdir()) == [target]
    download("tiny", tmp_path)
    assert host.requests == 1
    (target / "test.csv").write_text("mine")
    with pytest.raises(UserError, match="move it away"):
        download("tiny", tmp_path)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "404"),
        ({"unsent": 100}, "could not download"),
        ({"body": b"<html>"}, "not a zip"),
        ({"body": archive(FILES | {"test.csv": b"other"})}, "wrong checksum"),
        ({"body": archive({})}, "holds no train.csv"),
    ],
    ids=["absent", "cut short", "not a zip", "altered", "incomplete"],
)
def test_a_failed_download_leaves_nothing(fault, message, host, tmp_path):
    vars(host).update(fault)
    with pytest.raises(RunError, match=message):
        download("tiny", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "message"), [("criteo", "kaggle"), ("other", "frappe_x1")])
def test_other_names_say_what_to_do(name, message, tmp_path):
    with pytest.raises(UserError, match=message):
        download(name, tmp_path)
