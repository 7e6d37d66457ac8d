"""`with_h11.py PROGRAM ARGS...`: runs the gateway with h11, not httptools, reading HTTP responses.

This is h11 at its cheapest. The gateway still writes its own requests, and h11 is told of each one
only by a ready-made request with one header, which its state machine needs.
"""

import runpy
import sys

import h11

from clawtrio.net import responses

_REQUEST = h11.Request(method="GET", target="/", headers=[("Host", "h")])
_END = h11.EndOfMessage()


class H11Reader:
    def __init__(self):
        self._http = h11.Connection(h11.CLIENT, responses.MAX_HEAD_BYTES)
        self._pieces = []
        self.room = responses.MAX_HEAD_BYTES
        self.expect_next()

    def expect_next(self):
        self.status, self.headers = None, {}
        self.has_ended = self.is_broken = self.is_reusable = False
        self._pieces.clear()
        if self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        self._http.send(_REQUEST)
        self._http.send(_END)

    def feed(self, data):
        self._http.receive_data(data)
        try:
            while not self.has_ended and (event := self._http.next_event()) is not h11.NEED_DATA:
                if type(event) is h11.Data:
                    self._pieces.append(event.data)
                elif type(event) is h11.Response:
                    self.status = event.status_code
                    self.headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
                elif type(event) is h11.EndOfMessage:
                    self.has_ended, self.is_reusable = True, self._http.their_state is h11.DONE
        except h11.RemoteProtocolError:
            self.is_broken = True

    def take_body(self):
        body = b"".join(self._pieces)
        self._pieces.clear()
        return body


assert "clawtrio.net.connection" not in sys.modules, "it would keep the real reader"
responses.ResponseReader = H11Reader
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
