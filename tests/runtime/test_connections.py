"""A stream's password is never shown, and goes to no server that cannot prove who it is."""

import base64
import socket
import ssl
import threading
import traceback
from contextlib import suppress
from pathlib import Path

import pytest

from detc.runtime import DetcError, Detector
from detc.runtime.errors import without_secrets
from detc.runtime.pictures.streams import Stream
from support.cameras import self_signed, send, serving
from support.cases import DEMO, demo
from support.commands import detc
from support.pictures import RGB, picture
from support.videos import write_video

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://me:s3cr@t@cam:554/1", "rtsp://cam:554"),
        ("rtsp://cam/1?password=s3cr", "rtsp://cam"),
        ("rtsp://cam/user=me_password=s3cr_channel=1.sdp", "rtsp://cam"),
        ("http://10.0.0.2:80/video.cgi?pwd=a@s3cr", "http://10.0.0.2:80"),
        ("rtmp://[::1]:1935/live/s3cr", "rtmp://[::1]:1935"),
        ("rtsp://me:123/s3cr t@cam/1", "rtsp://..."),
        ("rtsp://me:a@s3cr/t@cam/1", "rtsp://..."),
        ("rtsp://cam;pwd=s3cr", "rtsp://..."),
        (Path("rtspt://me:s3cr@cam/1"), "rtspt://cam"),
        (" 'rtsp://me:s3cr@cam/1'", "rtsp://cam"),
        ("C:/photos/a@b.jpg", "C:/photos/a@b.jpg"),
    ],
)
def test_only_the_scheme_the_host_and_the_port_are_shown(url, shown):
    assert without_secrets(url) == shown


@pytest.mark.slow
def test_a_url_in_the_wrong_place_is_not_shown():
    with serving(lambda request: request.send_error(401)) as server:
        url, model = f"{server}/s3cr?key=s3cr", demo().path
        for command in (
            ["run", model, url, "--json"],
            ["run", url, model],
            ["run", model, f" '{url}'"],
            ["run", model, url.replace("http", "srt")],
            ["bench", model, f"--image={url}"],
            ["verify", DEMO, "--images", url],
            ["inspect", model, url],
            [url],
        ):
            failed = detc(*command, status=2)
            assert "127.0.0.1" in failed.err and "s3cr" not in failed.out + failed.err
        detector = demo().detector
        for call in (Detector, lambda own: detector([own]), lambda own: next(detector.stream(own))):
            with pytest.raises(DetcError) as caught:
                call(url)
            told = "".join(traceback.format_exception(caught.value)) + repr(caught.value)
            assert "127.0.0.1" in told and "s3cr" not in told


class Site:
    """It wants a password for a clip, and for playlists that name the clip at `segments`."""

    def __init__(self):
        self.clip = write_video(Path("a.ts"), [picture(0, 48, 64)] * 10).read_bytes()
        self.segments, self.passwords = "", []

    def __call__(self, request):
        if "Authorization" not in request.headers:
            request.send_response(401)
            request.send_header("WWW-Authenticate", 'Basic realm="camera"')
            return request.end_headers()
        self.passwords.append(base64.b64decode(request.headers["Authorization"].split()[1]))
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{self.segments}a.ts\n"
        ended = f"{playlist}#EXT-X-ENDLIST\n".encode()
        return send(request, self.clip if request.path.endswith(".ts") else ended)


@pytest.mark.parametrize("name", ["a.ts", "a.m3u8"])
def test_a_certificate_is_checked(name, here, monkeypatch):
    own, site = self_signed(here / "own.pem"), Site()
    with serving(site, own) as server:
        with pytest.raises(DetcError, match=r"certificate is not trusted.*--ca-file"):
            list(Stream(f"{server}/{name}", RGB))
        assert not site.passwords
        assert len(list(Stream(f"{server}/{name}", RGB, own))) == 10
        assert set(site.passwords) == {b"me:s3cr@t"}
        monkeypatch.setenv("SSL_CERT_FILE", str(own))
        assert len(list(Stream(f"{server}/{name}", RGB))) == 10


def test_a_certificate_must_be_for_that_host(here):
    other, site = self_signed(here / "other.pem", "DNS:other.test"), Site()
    with serving(site, other) as server, pytest.raises(DetcError, match="mismatch"):
        list(Stream(f"{server}/a.ts", RGB, other))
    assert not site.passwords


def test_what_a_playlist_names_is_checked_too(here):
    own, site, impostor = self_signed(here / "own.pem"), Site(), Site()
    with serving(site, own) as server, serving(impostor, self_signed(here / "false.pem")) as other:
        site.segments = f"{other}/"
        with pytest.raises(DetcError, match="certificate"):
            list(Stream(f"{server}/a.m3u8", RGB, own))
    assert site.passwords and not impostor.passwords


@pytest.mark.parametrize("scheme", ["rtsps", "rtmps"])
def test_other_protocols_say_nothing_to_a_false_server(scheme, here):
    own, heard = self_signed(here / "own.pem"), []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own, own.with_suffix(".key"))

    def listen():
        while server.fileno() >= 0:
            with suppress(OSError), context.wrap_socket(server.accept()[0], True) as client:
                heard.append(client.recv(64))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=listen, daemon=True).start()
        url = f"{scheme}://me:s3cr@127.0.0.1:{server.getsockname()[1]}/live/1"
        with pytest.raises(DetcError, match="certificate is not trusted"):
            list(Stream(url, RGB))
        assert not any(heard)
        with pytest.raises(DetcError):  # it hangs up
            list(Stream(url, RGB, own))
        assert any(heard)
