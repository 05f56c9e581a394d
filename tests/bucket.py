"""A local stand-in for gs://, with no folders, renames or appends. As a module it runs `ordcon`."""

import io
import os
import uuid
from pathlib import Path
from urllib.parse import quote, unquote

import fsspec

from ordcon_jax.training import locks


class Bucket(fsspec.AbstractFileSystem):
    protocol = ("gs", "gcs")

    def _file(self, path):
        return Path(os.environ["STAND_IN_BUCKET"], quote(self._strip_protocol(path), safe=""))

    def ls(self, path, detail=True, **_):
        path, entries = self._strip_protocol(path), {}
        for key in map(unquote, os.listdir(os.environ["STAND_IN_BUCKET"])):  # noqa: PTH208
            if key.startswith(f"{path}/"):
                child, below, _ = key.removeprefix(f"{path}/").partition("/")
                entries[f"{path}/{child}"] = "directory" if below else "file"
        if not entries:
            raise FileNotFoundError(path)
        return [
            {"name": name, "type": kind, "size": 0} if detail else name
            for name, kind in entries.items()
        ]

    def info(self, path, **_):
        kind = "file" if self._file(path).is_file() else self.ls(path) and "directory"
        return {"name": self._strip_protocol(path), "type": kind, "size": 0}

    def _open(self, path, mode="rb", **_):
        target = self._file(path)
        if mode == "rb":
            return io.BytesIO(target.read_bytes())
        assert mode == "wb"

        class Upload(io.BytesIO):
            def close(self):
                if not self.closed:
                    partial = target.with_name(uuid.uuid4().hex)
                    partial.write_bytes(self.getvalue())
                    partial.replace(target)
                super().close()

        return Upload()

    def _rm(self, path):
        self._file(path).unlink(missing_ok=True)


def install():
    for protocol in Bucket.protocol:
        fsspec.register_implementation(protocol, Bucket, clobber=True)
    locks.HEARTBEAT_SECONDS = 0.3


if __name__ == "__main__":
    from ordcon_jax.cli import main

    install()
    raise SystemExit(main())
