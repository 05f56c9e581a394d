"""An age service, which the light install can run.

    python examples/serve.py age.onnx 8000
    curl --data-binary @photo.jpg http://127.0.0.1:8000

It listens on this computer alone. Put a proxy with authentication in front of it.
"""

import dataclasses
import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ordcon_jax

MOST_BYTES = 30 * 2**20


def serve(path: str, port: str = "8000") -> None:
    model = ordcon_jax.load(path)  # once: threads may share it

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal() or int(length) > MOST_BYTES:
                self.send_error(HTTPStatus.BAD_REQUEST, "Send one photo of at most 30 MB")
                return
            # Bytes, never a text from the client, which would be taken for a path.
            faces = model.predict_age(self.rfile.read(int(length)))
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps([dataclasses.asdict(face) for face in faces]).encode())

    with ThreadingHTTPServer(("127.0.0.1", int(port)), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    serve(*sys.argv[1:])
