"""Live sources, from a server on this machine."""

import itertools
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import StreamRequestHandler, TCPServer

import av
import numpy as np
import pytest
from PIL import Image

from detc.runtime import DetcError, Detector
from detc.runtime.pictures import streams
from support.cameras import mjpeg, send, serving
from support.cases import DEMO_PICTURES, demo
from support.commands import detc
from support.pictures import RGB
from support.videos import write_video

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

FEW = np.array(Image.open(DEMO_PICTURES / "few.jpg"))
QUICKLY = {"flush_packets": "1", "max_interleave_delta": "1"}


@contextmanager
def camera(name="clip.ts", connections=1, has_length=False, **options):
    """It sends a clip of 30 frames at once to each of so many connections, and then refuses."""
    clip, served = write_video(Path(name), [FEW] * 30, **options).read_bytes(), itertools.count()

    def answer(request):
        if next(served) >= connections:
            return request.send_error(503)
        return send(request, clip, has_length=has_length)

    with serving(answer) as server:
        yield f"{server}/{name}?key=s3cr"


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so() and time.monotonic() < deadline:
        time.sleep(0.01)


def test_a_reader_that_falls_behind_gets_the_newest_frame():
    with camera() as url:
        frames = iter(stream := streams.Stream(url, RGB))
        first = next(frames)
        wait_until(lambda: stream.received == 30)
        assert first.number == 29 or next(frames).number == 29
        assert stream.dropped == 28 + (first.number == 29)
        frames.close()


def test_it_reconnects_and_gives_up_only_after_a_while(monkeypatch):
    monkeypatch.setattr(streams, "_PATIENCE", 0.5)
    with camera(connections=3) as url:
        ran = detc("run", demo().path, url, "--json", "--draw", "out", "--csv", "a.csv", status=2)
    *good, last = ran.json
    assert good[-1]["frame"] == 89 and all(len(own["detections"]) == 5 for own in good)
    assert [own["seconds"] for own in good] == sorted(own["seconds"] for own in good)
    assert f"dropped {90 - len(good)} of 90 frames" in ran.err and "reconnected 2 times" in ran.err
    assert "127.0.0.1" in last["error"] and Path("out/stream.mp4").exists()
    assert "s3cr" not in ran.out + ran.err + Path("a.csv").read_text()


@pytest.mark.parametrize(
    ("name", "has_length"), [("clip.mkv", True), ("clip.mkv", False), ("clip.ts", True)]
)
def test_a_recording_at_a_url_loses_no_frame_and_ends(name, has_length):
    with camera(name, 9, has_length) as url:
        detector = Detector(demo().path)
        assert [len(found) for found in detector.stream(url)] == [5] * 30
    assert detector.dropped_frames == 0


def test_fragments_of_mp4_are_live_although_they_state_a_duration():
    fragments = {"movflags": "frag_keyframe+empty_moov"}
    with camera("clip.mp4", 2, options=fragments, g="5") as url:
        stream = streams.Stream(url, RGB)
        assert next(frame for frame in stream if frame.number >= 30)
    assert stream.reconnections == 1


def test_a_fast_reader_gets_every_frame_of_a_burst():
    """As HLS sends them. At one frame a second, a busy machine is fast too."""
    with camera(rate=1) as url:
        numbers = []
        for frame in itertools.islice(streams.Stream(url, RGB), 30):
            numbers.append(frame.number)
            time.sleep(0.02)
    assert numbers == list(range(30))


def test_mjpeg_is_timed_by_its_arrival():
    with serving(mjpeg(FEW, 0.25)) as url:
        last = next(frame for frame in streams.Stream(url, RGB) if frame.number >= 6)
    assert last.seconds > 0.1 * last.number


def test_sound_does_not_keep_a_stream_alive_whose_video_has_stopped(monkeypatch):
    monkeypatch.setattr(streams, "_SILENCE", 1)

    def answer(request):
        send(request, b"", has_length=False)
        with suppress(av.FFmpegError), av.open(request.wfile, "w", "mpegts", QUICKLY) as out:
            video = out.add_stream("libx264", 10, {"tune": "zerolatency"}, width=400, height=300)
            sound = out.add_stream("mp2", 48000, layout="mono")
            for number in itertools.count():
                if number < 15:
                    out.mux(video.encode(av.VideoFrame.from_ndarray(FEW, "rgb24")))
                silence = av.AudioFrame.from_ndarray(np.zeros((1, 4800), np.int16), "s16", "mono")
                silence.sample_rate = 48000
                out.mux(sound.encode(silence))
                time.sleep(0.01)

    with serving(answer) as url:
        stream = streams.Stream(url, RGB)
        assert next(frame for frame in stream if frame.number >= 15)
    assert stream.reconnections == 1


def test_rtsp_takes_udp_from_a_camera_that_has_nothing_else():
    transports = []
    described = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:1\r\n"

    class Camera(StreamRequestHandler):
        def handle(self):
            while lines := list(iter(lambda: self.rfile.readline().decode().strip(), "")):
                headers = dict(line.split(": ", 1) for line in lines[1:])
                transports.extend(filter(None, [headers.get("Transport")]))
                body = described if lines[0].startswith("DESCRIBE") else ""
                status = "461 Unsupported Transport" if "Transport" in headers else "200 OK"
                head = f"CSeq: {headers['CSeq']}\r\nContent-Length: {len(body)}"
                self.wfile.write(f"RTSP/1.0 {status}\r\n{head}\r\n\r\n{body}".encode())

    with TCPServer(("127.0.0.1", 0), Camera) as server, pytest.raises(DetcError):
        threading.Thread(target=server.handle_request, daemon=True).start()
        list(streams.Stream(f"rtsp://127.0.0.1:{server.server_address[1]}/1", RGB))
    assert [own.split(";")[0] for own in transports][:2] == ["RTP/AVP/TCP", "RTP/AVP/UDP"]
