"""A search service: several worker processes read one store while another process writes to it.

    python examples/web_service.py serve shop --dim 3 --port 8000
    echo '{"id": "a", "vector": [1, 0, 0], "metadata": {"price": 5}}' |
        python examples/web_service.py write shop
    curl 127.0.0.1:8000 -d '{"query": [1, 0, 0], "k": 3, "where": {"price": {"$lt": 10}}}'

Every worker sees a row as soon as its write has returned, with no message between the processes.
This server has no authentication, so it listens on this machine only.
"""

import json
import multiprocessing
import os
import signal
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

import click

import vstore

MAX_REQUEST_BYTES = 1 << 20
MAX_HITS = 100


class SearchHandler(BaseHTTPRequestHandler):
    store: vstore.Store
    timeout = 10

    def do_POST(self) -> None:
        try:
            size = int(self.headers["Content-Length"])
            if not 0 <= size <= MAX_REQUEST_BYTES:
                raise ValueError(f"a request may have {MAX_REQUEST_BYTES} bytes at most")
            request = json.loads(self.rfile.read(size))
            query, k = request["query"], min(request.get("k", 10), MAX_HITS)
            hits = self.store.search(query, k, where=request.get("where"))
        except (ValueError, KeyError, TypeError) as error:  # InvalidInputError is a ValueError.
            self.reply(HTTPStatus.BAD_REQUEST, {"error": str(error)})
            return
        found = [{"id": h.id, "distance": h.distance, "metadata": h.metadata} for h in hits]
        self.reply(HTTPStatus.OK, {"worker": os.getpid(), "hits": found})

    def reply(self, status: HTTPStatus, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body, default=str).encode())


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("path")
@click.option("--dim", type=int, help="Creates the store if there is none.")
@click.option("--port", default=8000)
@click.option("--workers", default=4)
def serve(path: str, dim: int | None, port: int, workers: int) -> None:
    """Answer searches."""
    vstore.open(path, dim=dim).close()
    # The workers inherit the handle, and share the store's pages through the page cache.
    SearchHandler.store = vstore.open(path, readonly=True, threads=1)
    server = HTTPServer(("127.0.0.1", port), SearchHandler)
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=server.serve_forever, daemon=True) for _ in range(workers)]
    for child in children:
        child.start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # Exiting ends the workers too.
    click.echo(f"Listening on port {server.server_port}")
    for child in children:
        child.join()


@main.command()
@click.argument("path")
def write(path: str) -> None:
    """Store each JSON line of standard input."""
    with vstore.open(path) as store:
        for row in map(json.loads, sys.stdin):
            store.upsert(row["id"], row["vector"], row.get("metadata"))


if __name__ == "__main__":
    main()
