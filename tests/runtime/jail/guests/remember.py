"""A server that holds a random number and a counter in memory only, and runs files on request."""

import contextlib
import http.server
import io
import itertools
import random
import runpy

NUMBER, COUNTER = random.getrandbits(64), itertools.count(1)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with contextlib.redirect_stdout(io.StringIO()) as answer:
            if self.path == "/":
                print(NUMBER, next(COUNTER))
            else:
                runpy.run_path(self.path[1:], run_name="__main__")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.getvalue().encode())

    def log_message(self, *_):
        pass


with http.server.HTTPServer(("127.0.0.1", 8123), Handler) as server:
    open("/tmp/listening", "w").close()
    server.serve_forever()
