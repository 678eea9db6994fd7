from support.cases import ROOT
from support.commands import detc

MESSY = """

# About.
extend 'base.det'  # why
model{architecture=ssd300_vgg16;classes=[a ,“b”,'c"d' ,]}


# Sizes.
input {   # frames

\theight=1, width = 2 # wide
      batch = 16 # many



  # Alone.
}
preprocess {
normalize( mean=[ .5, # red
1e-1,
],

std=[1] )
} export {}
# The end."""

TIDY = """\
# About.
extend "base.det"  # why

model {
  architecture = ssd300_vgg16
  classes = [a, "b", "c""d"]
}

# Sizes.
input {  # frames
  height = 1
  width = 2   # wide
  batch = 16  # many

  # Alone.
}

preprocess {
  normalize(mean = [.5,  # red
      1e-1,
    ],

    std = [1])
}

export {
}

# The end.
"""


def test_layout(here):
    (path := here / "a.det").write_bytes(MESSY.replace("\n", "\r\n").encode("utf-16"))
    path.chmod(0o640)
    detc("fmt", "a.det", "--check", status=1)
    assert path.read_text("utf-16") == MESSY
    detc("fmt", "a.det")
    assert path.read_text() == TIDY and path.stat().st_mode & 0o777 == 0o640
    detc("fmt", "a.det", "--check")


def test_a_broken_file_is_left_alone_and_the_others_go_on(here):
    (here / "a.det").write_text("input { height = }")
    (here / "b.det").write_text("input{}")
    detc("fmt", "a.det", "missing.det", "b.det", status=2)
    assert [(here / name).read_text() for name in ("a.det", "b.det")] == [
        "input { height = }",
        "input {\n}\n",
    ]


def test_the_shipped_specs_are_formatted():
    assert detc("fmt", "--check", *(ROOT / "specs").rglob("*.det")).out == ""
