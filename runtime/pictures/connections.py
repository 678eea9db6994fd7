"""Opens a stream's URL with FFmpeg, and sends its password to no server that fails TLS's checks."""

import errno
import socket
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote, urlsplit

from detc.runtime.errors import DetcError, first_line
from detc.runtime.system.libraries import require

SCHEMES = ("http", "https", "rtmp", "rtmps", "rtp", "rtsp", "rtsps", "tcp", "udp")

_TLS_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322}
# FFmpeg fetches what these name without checking any certificate.
_PLAYLISTS = {"hls", "dash"}


@contextmanager
def connection(url: str, ca_file: str | None, timeout: float) -> Iterator[Any]:
    """FFmpeg's errors hold the whole URL, so only their reason goes on."""
    av = require("av")
    # The file that PyAV's wheels would use is that of the system that built them.
    ca_file = ca_file or ssl.get_default_verify_paths().cafile
    try:
        with _open(url, ca_file, timeout) as container:
            yield container
    except (av.FFmpegError, OSError, HTTPException) as error:
        reason = getattr(error, "strerror", None) or getattr(error, "reason", type(error).__name__)
        raise DetcError(_distrust(url, ca_file, timeout) or first_line(str(reason))) from None


def is_a_recording(container: Any) -> bool:
    """Whether it has an end. A live stream may state a duration too, and a recording none."""
    kinds = set(container.format.name.split(","))
    if kinds & _PLAYLISTS:
        return bool(container.duration)
    if "mpjpeg" in kinds:  # some cameras make up a huge length
        return False
    is_in_fragments = "mp4" in kinds and not any(stream.frames for stream in container.streams)
    return (container.size or 0) > 0 or (bool(container.duration) and not is_in_fragments)


def _open(url: str, ca_file: str | None, timeout: float) -> Any:
    av = require("av")
    options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "1000000", "tls_verify": "1"}
    options |= {"ca_file": ca_file} if ca_file else {}
    open_with = partial(av.open, url, "r", timeout=timeout, metadata_errors="replace")
    if not url.startswith("https:"):
        return open_with(options=options)
    try:
        others = ",".join(av.formats_available - _PLAYLISTS)
        return open_with(options=options | {"format_whitelist": others})
    except av.FFmpegError as error:
        if error.errno != errno.EINVAL:  # which says that the format is not on that list
            raise
    fetch = partial(_fetch, ssl.create_default_context(cafile=ca_file), timeout)
    return open_with(options=options | {"http_persistent": "0"}, io_open=fetch)


def _fetch(
    context: ssl.SSLContext, timeout: float, url: str, flags: int, options: dict[str, str]
) -> Any:
    """A playlist or one of its segments, in FFmpeg's stead."""
    parts, passwords = urlsplit(url), urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if parts.scheme != "https":
        raise DetcError("its playlist is encrypted, or names an address that is not HTTPS")
    server = parts.netloc.rpartition("@")[2]
    if parts.username:
        passwords.add_password(None, server, unquote(parts.username), unquote(parts.password or ""))
    request = urllib.request.Request(parts._replace(netloc=server).geturl())
    if "end_offset" in options:
        request.add_header("Range", f"bytes={options['offset']}-{int(options['end_offset']) - 1}")
    return urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=context),
        urllib.request.HTTPDigestAuthHandler(passwords),
        urllib.request.HTTPBasicAuthHandler(passwords),
    ).open(request, timeout=timeout)


def _distrust(url: str, ca_file: str | None, timeout: float) -> str | None:
    """FFmpeg calls a bad certificate an input/output error, so a bare handshake asks again."""
    with suppress(OSError, ValueError):
        if (parts := urlsplit(url)).scheme not in _TLS_PORTS:
            return None
        address = (parts.hostname, parts.port or _TLS_PORTS[parts.scheme])
        context = ssl.create_default_context(cafile=ca_file)
        try:
            with socket.create_connection(address, timeout) as plain:
                context.wrap_socket(plain, server_hostname=parts.hostname).close()
        except ssl.SSLCertVerificationError as error:
            return (
                f"its certificate is not trusted ({error.verify_message}): if you have a CA of "
                "your own, name its file with `--ca-file`, or as `ca_file`"
            )
    return None
