"""Makes many labelled frames from a few labelled photos, by cropping, zooming and mirroring.

usage: views.py PHOTOS FRAMES [VIEWS]

PHOTOS holds the pictures and their instances.json. FRAMES gets VIEWS frames of each, by default 20.
The frames are named so that any run of them goes through all the photos in turn.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

HEIGHT, WIDTH = 480, 640
LARGEST_ZOOM, LEAST_IN_VIEW = 1.8, 0.25


def random_window(photo, random):
    """Left, top, right and bottom, in the frame's shape."""
    scale = min(photo.width / WIDTH, photo.height / HEIGHT) / random.uniform(1, LARGEST_ZOOM)
    size = scale * np.array([WIDTH, HEIGHT])
    corner = random.uniform(0, 1, 2) * (photo.size - size)
    return np.concatenate([corner, corner + size])


def label_in(window, row, *, mirrored):
    """None for an object that is mostly out of view."""
    x, y, width, height = row["bbox"]
    zoom = WIDTH / (window[2] - window[0])
    corners = (np.array([[x, y], [x + width, y + height]]) - window[:2]) * zoom
    low, high = corners.clip(0, (WIDTH, HEIGHT))
    if (high - low).prod() < LEAST_IN_VIEW * width * height * zoom**2:
        return None
    box = [WIDTH - high[0] if mirrored else low[0], low[1], *(high - low)]
    return {"bbox": box, "category_id": row["category_id"], "iscrowd": row["iscrowd"]}


def write_frames(photos, folder, views):
    source = json.loads((photos / "instances.json").read_text())
    random, images, labels = np.random.default_rng(0), [], []
    folder.mkdir(parents=True)
    for view in range(views):
        for image in source["images"]:
            photo = Image.open(photos / image["file_name"]).convert("RGB")
            window, mirrored, number = random_window(photo, random), view % 2, len(images)
            frame = photo.resize((WIDTH, HEIGHT), box=tuple(window))
            (ImageOps.mirror(frame) if mirrored else frame).save(folder / f"{number:04}.png")
            images.append({"id": number, "file_name": f"{number:04}.png"})
            rows = (row for row in source["annotations"] if row["image_id"] == image["id"])
            in_view = filter(None, (label_in(window, row, mirrored=mirrored) for row in rows))
            labels += [label | {"image_id": number} for label in in_view]
    content = {"images": images, "annotations": labels, "categories": source["categories"]}
    (folder / "instances.json").write_text(json.dumps(content))


if __name__ == "__main__":
    photos, frames, *views = sys.argv[1:]
    write_frames(Path(photos), Path(frames), int(views[0]) if views else 20)
