"""A mock of S3 on loopback that can be made to fail."""

import contextlib
import logging
import threading
import uuid


def hurry(assign):
    """Shorten the waits that suit a real network."""
    from age_datasets.storage import buckets, locks

    assign(locks, "HEARTBEAT_SECONDS", 0.3)
    assign(buckets, "FIRST_RETRY_SECONDS", 0.002)


class S3Server(contextlib.AbstractContextManager):
    """`fails(method, path)` chooses the requests that get a 503."""

    fails = None

    def __init__(self):
        import boto3
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{self._server.server_port}"
        # Explicit, so that no client searches for real credentials.
        self.environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
        }
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=endpoint,
            aws_access_key_id="dummy",
            aws_secret_access_key="dummy",
        )

    def __exit__(self, *_):
        self._server.shutdown()

    def _serve(self, request, respond):
        if self.fails and self.fails(request["REQUEST_METHOD"], request["PATH_INFO"]):
            respond("503 Service Unavailable", [("Connection", "close")])
            return [b"<Error><Code>ServiceUnavailable</Code><Message>Busy</Message></Error>"]
        return self._moto(request, respond)

    def new_bucket(self):
        name = f"b{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return Bucket(self, name)


class Bucket:
    """As a console sees it: by another client than the product's."""

    def __init__(self, server, name):
        self.server, self.name, self.url = server, name, f"s3://{name}"

    def objects(self, prefix=""):
        listing = self.server.client.list_objects_v2(Bucket=self.name, Prefix=prefix)
        return {item["Key"] for item in listing.get("Contents", ())}

    def read(self, key):
        return self.server.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def put(self, key, content=b""):
        self.server.client.put_object(Bucket=self.name, Key=key, Body=content)

    def put_folder(self, prefix, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())

    def steps(self, run):
        names = {
            key.split("/")[-2] for key in self.objects(f"{run}/checkpoints/") if "uploaded" in key
        }
        return sorted(map(int, filter(str.isdigit, names)))
