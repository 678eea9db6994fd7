"""Servers on this machine that behave as cameras do."""

import io
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image


@contextmanager
def serving(answer, certificate=None):
    """`answer` gets each request. Gives the server's address, with a user and a password."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                answer(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http{'s' if certificate else ''}://me:s3cr%40t@127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def send(request, data, *, has_length=True):
    request.send_response(200)
    if has_length:
        request.send_header("Content-Length", str(len(data)))
    elif data:
        request.send_header("Transfer-Encoding", "chunked")
        data = b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)
    request.end_headers()
    request.wfile.write(data)


def mjpeg(pixels, pause):
    """It never ends."""
    Image.fromarray(pixels).save(encoded := io.BytesIO(), "JPEG", quality=95)
    data = encoded.getvalue()

    def answer(request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace;boundary=f")
        request.end_headers()
        while True:
            head = b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(data)
            request.wfile.write(head + data + b"\r\n")
            time.sleep(pause)

    return answer


def self_signed(path, names="IP:127.0.0.1"):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    subject = ["-subj", f"/CN={path.stem}", "-addext", f"subjectAltName={names}"]
    files = ["-keyout", path.with_suffix(".key"), "-out", path]
    subprocess.run(["openssl", "req", "-x509", *key, *subject, *files], check=True)
    return path
