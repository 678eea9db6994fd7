import sys
import threading
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from trackers import ByteTrackTracker

from detc.runtime import DetcError, Detector
from detc.runtime.jobs import folders
from detc.runtime.jobs.folders import Work
from detc.runtime.jobs.session import Session
from detc.runtime.pictures import formats
from detc.runtime.pictures.recording import writing_video
from detc.runtime.pictures.video import read_frames
from detc.runtime.runners.options import Options
from support.cases import DEMO_PICTURES, demo, shared
from support.commands import detc
from support.pictures import RGB, form_of, picture
from support.videos import write_video

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]

FEW = np.array(Image.open(DEMO_PICTURES / "few.jpg"))


def drifting(count):
    return [np.roll(FEW, number, axis=1) for number in range(count)]


def test_each_frame_has_a_record_and_is_drawn():
    write_video("clip.mp4", drifting(5))
    ran = detc("run", demo("input.batch=3").path, "clip.mp4", "--json", "--draw", "out")
    assert [(r["frame"], r["seconds"], len(r["detections"])) for r in ran.json] == [
        (number, number / 10, 5) for number in range(5)
    ]
    assert "frame 1 of 5" in ran.err
    with av.open("out/clip.mp4") as drawn:
        codec = drawn.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        frames = list(drawn.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(5) / 10)
    assert 0.02 < (abs(frames[0].to_ndarray(format="rgb24") - FEW.astype(int)) > 40).mean() < 0.5


def test_odd_sides_can_be_drawn():
    write_video("clip.mkv", [picture(0)] * 2, codec="ffv1")
    detc("run", shared("ssd").path, "clip.mkv", "--draw", "out")
    assert [frame.pixels.shape for frame in read_frames(Path("out/clip.mp4"), RGB)] == [
        (76, 100, 3)
    ] * 2


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_the_files_rotation_is_applied(turns):
    """The header says how far to turn each frame anticlockwise, as players do."""
    write_video("phone.mov", [np.rot90(FEW, -turns)], rotation=90 * turns)
    (frame,) = read_frames(Path("phone.mov"), RGB)
    assert abs(frame.pixels - FEW.astype(int)).mean() < 4


def write_tagged(path, pixels, matrix, levels):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 10)
        stream.height, stream.width, stream.pix_fmt = *pixels.shape[:2], "yuv420p"
        planes = formats.encoded(pixels, form_of("i420", 2, 2, matrix=matrix, levels=levels))
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        frame.colorspace = stream.codec_context.colorspace = {"bt601": 6, "bt709": 1}[matrix]
        frame.color_range = stream.codec_context.color_range = {"limited": 1, "full": 2}[levels]
        container.mux([*stream.encode(frame), *stream.encode()])
    return planes


@pytest.mark.parametrize("name", ["nv12", "nv21", "i420", "yuyv", "uyvy"])
@pytest.mark.parametrize("stored", [("bt601", "limited"), ("bt709", "limited"), ("bt601", "full")])
@pytest.mark.parametrize("wanted", [("bt601", "limited"), ("bt709", "limited"), ("bt709", "full")])
def test_a_yuv_model_gets_the_decoders_planes_in_its_own_colours(name, stored, wanted):
    colours = np.array([[[220, 30, 40], [20, 200, 60]], [[30, 50, 210], [240, 240, 240]]], np.uint8)
    planes = write_tagged("a.mkv", colours.repeat(32, 0).repeat(32, 1), *stored)
    form = form_of(name, 64, 64, matrix=wanted[0], levels=wanted[1])
    (frame,) = read_frames(Path("a.mkv"), form)
    assert frame.pixels.shape == form.shape[1:]
    (in_rgb,) = read_frames(Path("a.mkv"), RGB)
    seen = formats.decoded(frame.pixels, form).astype(int)
    assert abs(seen - in_rgb.pixels)[16::32, 16::32].max() <= 4
    assert abs(in_rgb.pixels[16::32, 16::32] - colours.astype(int)).max() <= 4
    if stored == wanted and name not in ("yuyv", "uyvy"):
        np.testing.assert_array_equal(frame.pixels, formats.rearranged(planes, "i420", form))


def test_a_yuv_model_finds_the_same_in_a_turned_video_and_while_drawing():
    model = demo("input.format=nv12", "export.target=onnxruntime").path
    write_video("plain.mp4", [FEW]), write_video("turned.mov", [np.rot90(FEW, -1)], rotation=90)
    plain, turned = detc("run", model, "plain.mp4", "turned.mov", "--json").json
    assert len(plain["detections"]) == len(turned["detections"]) == 5
    assert detc("run", model, "plain.mp4", "--json", "--draw", "out").json == [plain]
    (drawn,) = read_frames(Path("out/plain.mp4"), RGB)
    assert np.median(abs(drawn.pixels - FEW.astype(int))) < 5


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_two_lanes_give_the_same_results_in_order(backend, monkeypatch):
    clip = [write_video(Path("a.mp4"), [np.roll(FEW, 9 * n, axis=1) for n in range(6)])]
    one, two = (Session(demo().stored, backend, Options(2, lanes)) for lanes in (1, 2))
    run, both_are_inside = two.start().run, threading.Barrier(2, timeout=60)

    def together(feeds):
        both_are_inside.wait()
        return run(feeds)

    monkeypatch.setattr(two.start(), "run", together)
    for ours, wanted in zip(Work(two, "auto")(clip), Work(one, "auto")(clip), strict=True):
        boxes = [sorted(row["box"] for row in each.detections) for each in (ours, wanted)]
        assert ours.frame == wanted.frame and boxes[0]
        np.testing.assert_allclose(*boxes, atol=0.01)


def cut_short(data):
    return data[: len(data) * 2 // 3]


def scratched(data):
    middle = len(data) * 2 // 3
    return data[:middle] + bytes(range(256)) * 40 + data[middle + 10240 :]


@pytest.mark.parametrize("damage", [cut_short, scratched])
@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_a_damaged_file_keeps_the_frames_before(name, damage):
    frames = [picture(seed, 76, 100) for seed in range(30)]
    path = write_video(Path(name), frames, options={"movflags": "faststart"}, g="5", bf="0")
    path.write_bytes(damage(path.read_bytes()))
    ran = detc("run", shared("ssd").path, name, "--json", "--draw", "out", status=2)
    *good, last = ran.json
    assert 15 <= len(good) < 25 and all(record["detections"] for record in good)
    assert f"damaged after frame {len(good) - 1}, at {good[-1]['seconds']:.2f} s" in last["error"]
    assert len(list(read_frames(Path("out/clip.mp4"), RGB))) == len(good)


def test_a_file_that_is_no_video(here):
    (here / "clip.mp4").write_text("no")
    assert "cannot read clip.mp4" in detc("run", demo().path, "clip.mp4", status=2).err
    with pytest.raises(DetcError, match="cannot read"):
        next(demo().detector.stream("clip.mp4"))


def test_decoding_goes_on_while_the_model_runs(monkeypatch):
    second_is_decoded = threading.Event()

    def watched(*arguments):
        for frame in read_frames(*arguments):
            assert threading.current_thread() is not threading.main_thread()
            yield frame
            second_is_decoded.set()

    monkeypatch.setattr(folders, "read_frames", watched)
    outcomes = Work(Session(demo().stored), "letterbox")([write_video(Path("a.mp4"), drifting(9))])
    assert next(outcomes).frame == 0 and second_is_decoded.wait(10)
    assert len(list(outcomes)) == 8


def test_stream_follows_a_camera():
    taken = []

    def camera():
        while True:
            taken.append(FEW)
            yield FEW

    stream = demo().detector.stream(camera())
    assert [(len(next(stream)), len(taken)) for _ in range(2)] == [(5, 1), (5, 2)]


def test_memory_does_not_grow_with_the_frames():
    work = Work(Session(shared("ssd", "postprocess.limit=3").stored), "stretch")

    def peak(count):
        path = write_video(Path(f"{count}.mp4"), [picture(0, 76, 100)] * count)
        tracemalloc.start()
        try:
            assert sum(len(outcome.detections) for outcome in work([path])) == 3 * count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(400) < 1.5 * peak(20)


def test_supervisions_tracker_follows_each_part():
    tracker, tracks = ByteTrackTracker(), []
    for found in Detector(demo().path).stream(write_video("clip.mp4", drifting(5))):
        converted = found.to_supervision()
        tracks.append(tracker.update(converted))
    assert converted.mask.shape == (5, 300, 400) and list(converted["class_name"]) == found.names
    before, after = (dict(zip(t.tracker_id, t["class_name"], strict=True)) for t in tracks[-2:])
    assert before == after and len(after) == 5 and -1 not in after
    assert len(found[:0].to_supervision()) == 0


def recording(path, start):
    """With sound, and a clock that was already running."""
    with av.open(str(path), "w") as container:
        video, sound = container.add_stream("ffv1", 10), container.add_stream("pcm_s16le", 8000)
        video.height, video.width = 76, 100
        for number in range(start * 10, start * 10 + 30):
            frame = av.VideoFrame.from_ndarray(picture(number, 76, 100), "rgb24")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1600), np.int16))
            frame.pts, silence.pts, silence.sample_rate = number, number * 800, 8000
            container.mux([*video.encode(frame), *sound.encode(silence)])
    return path


@pytest.mark.parametrize("start", [0, 10])
def test_a_recording_is_held_to_its_videos_own_length(start):
    path = recording(Path("clip.mkv"), start)
    assert len(list(read_frames(path, RGB))) == 30
    path.write_bytes(cut_short(path.read_bytes()))
    with pytest.raises(DetcError, match=r"should last 3\.00 s"):
        list(read_frames(path, RGB))


def test_stream_runs_a_part_filled_batch_before_it_raises():
    stream = demo("input.batch=3").detector.stream([FEW, FEW, "missing.png"])
    assert [len(next(stream)) for _ in range(2)] == [5, 5]
    with pytest.raises(DetcError, match="missing"):
        next(stream)


def test_without_pyav_a_folders_videos_are_counted(here, monkeypatch):
    Image.fromarray(FEW).save("few.png")
    (here / "clip.mov").touch()
    monkeypatch.setitem(sys.modules, "av", None)
    assert "(1 .mov), whose videos" in detc("run", demo().path, ".").err
    assert "pip install av" in detc("run", demo().path, "clip.mov", status=2).err


def moving(count):
    return [np.roll(picture(0, 96, 128), number, axis=1) for number in range(count)]


@pytest.mark.parametrize("name", ["a.ts", "a.m2ts", "a.h264", "a.flv"])
def test_other_containers_are_whole(name):
    write_video(name, moving(20))
    assert len(detc("run", shared("ssd").path, name, "--json").json) == 20


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_recording_may_start_between_key_frames(codec):
    groups = {"g": "10", "x265-params": "keyint=10:min-keyint=10:log-level=none"}
    path = write_video(Path("a.ts"), moving(40), codec=codec, **groups)
    data = path.read_bytes()
    path.write_bytes(data[len(data) // 3 // 188 * 188 :])
    assert len(list(read_frames(path, RGB))) >= 20


def test_sound_may_outlast_the_video_in_any_container():
    with av.open("a.wmv", "w") as container:
        video, sound = container.add_stream("wmv2", 10), container.add_stream("pcm_s16le", 8000)
        video.height, video.width = 96, 128
        for pixels in moving(20):
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        for number in range(50):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1600), np.int16))
            silence.pts, silence.sample_rate = number * 800, 8000
            container.mux(sound.encode(silence))
    assert len(list(read_frames(Path("a.wmv"), RGB))) == 20


def test_one_slow_frame_is_a_whole_video():
    assert len(list(read_frames(write_video(Path("a.mkv"), moving(1), rate=1), RGB))) == 1


def test_a_cut_flv_is_still_called_so():
    path = write_video(Path("a.flv"), [picture(seed, 76, 100) for seed in range(30)], g="5")
    path.write_bytes(cut_short(path.read_bytes()))
    with pytest.raises(DetcError, match="damaged after frame"):
        list(read_frames(path, RGB))


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_a_mirrored_display_matrix(turns):
    """The matrix turns each frame, and then flips it from left to right."""
    write_video("selfie.mov", [np.rot90(FEW[:, ::-1], -turns)], rotation=90 * turns, mirrored=True)
    (frame,) = read_frames(Path("selfie.mov"), RGB)
    assert abs(frame.pixels - FEW.astype(int)).mean() < 4


def test_a_drawn_video_keeps_its_colours_and_its_pixels_shape():
    green = np.full((76, 100, 3), (20, 220, 40), np.uint8)
    with writing_video(Path("wide.mp4"), Fraction(4, 3)) as write:
        write(green, 0)
    detc("run", demo().path, "wide.mp4", "--draw", "out")
    with av.open("out/wide.mp4") as drawn:
        stream = drawn.streams.video[0]
        assert (stream.sample_aspect_ratio, stream.codec_context.colorspace) == (Fraction(4, 3), 1)
        luma = next(drawn.decode(stream)).to_ndarray()[0, 0]
    assert luma == pytest.approx(16 + 219 / 255 * (green[0, 0] @ [0.2126, 0.7152, 0.0722]), abs=3)


def test_a_tag_in_latin_1():
    with av.open("a.mkv", "w") as container:
        container.metadata["title"] = "Einfahrt S?d"
        stream = container.add_stream("libx264", 10, width=64, height=48)
        container.mux(stream.encode(av.VideoFrame(64, 48, "yuv420p")) + stream.encode())
    Path("a.mkv").write_bytes(Path("a.mkv").read_bytes().replace(b"S?d", b"S\xfcd"))
    assert len(list(read_frames(Path("a.mkv"), RGB))) == 1


def test_a_codec_with_no_decoder_spoils_only_its_own_file():
    data = write_video(Path("a.mkv"), demo().pictures()).read_bytes()
    Path("b.mkv").write_bytes(data.replace(b"V_MPEG4/ISO/AVC", b"V_MPEG4/ISO/XYZ"))
    ran = detc("run", demo().path, "b.mkv", "a.mkv", "--json", status=2)
    assert "no decoder" in ran.json[0]["error"] and len(ran.json) == 3
