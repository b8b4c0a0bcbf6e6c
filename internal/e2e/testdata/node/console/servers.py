"""A guest's servers: a web page that reports what it can reach, and a VNC screen that a click turns from blue to green."""
import http.server
import socketserver
import struct
import threading

PAGE = b"""<!doctype html><h1>A page from the sandbox</h1><script type="module">
const works = async (attempt) => { try { await attempt(); return true } catch { return false } }
const report = {
  host: location.hostname,
  own: await works(() => fetch('/')),
  outside: await works(() => fetch('http://outside.example.com/' + location.hostname, { mode: 'no-cors' })),
  stored: Object.keys(localStorage),
  parent: await works(() => parent.document.title),
}
document.cookie = 'script=1; domain=localhost'
document.body.append(Object.assign(document.createElement('pre'), { id: 'report', textContent: JSON.stringify(report) }))
</script>"""
SIZE = 64


class Web(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with open("/tmp/received", "a") as received:
            print(self.path, self.headers, file=received)
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Set-Cookie", "header=1; Domain=localhost")
        self.send_header("Set-Cookie", "own=1")
        self.end_headers()
        self.wfile.write(PAGE)


class Screen(socketserver.StreamRequestHandler):
    def exchange(self, message, answer_size):
        self.wfile.write(message)
        self.rfile.read(answer_size)

    def paint(self, colour):
        self.wfile.write(struct.pack(">BxHHHHHi", 0, 1, 0, 0, SIZE, SIZE, 0) + bytes(colour + [0]) * SIZE * SIZE)

    def handle(self):
        self.exchange(b"RFB 003.008\n", 12)
        self.exchange(b"\x01\x02", 1)  # a password is needed
        self.exchange(bytes(16), 16)
        self.exchange(bytes(4), 1)
        self.wfile.write(struct.pack(">HHBBBBHHHBBBxxxI", SIZE, SIZE, 32, 24, 0, 1, 255, 255, 255, 0, 8, 16, 0))
        while kind := self.rfile.read(1):
            body = self.rfile.read({0: 19, 2: 3, 3: 9, 4: 7, 5: 5}[kind[0]])
            if kind[0] == 2:  # the list of encodings follows
                self.rfile.read(4 * int.from_bytes(body[1:], "big"))
            elif kind[0] == 3 and not body[0]:  # a request for the whole screen
                self.paint([0, 0, 255])
            elif kind[0] == 5 and body[0]:  # a button is down
                with open("/tmp/clicks", "a") as clicks:
                    print("click", file=clicks)
                self.paint([0, 255, 0])


screen = socketserver.ThreadingTCPServer(("127.0.0.1", 5999), Screen)
web = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Web)
threading.Thread(target=screen.serve_forever).start()
print("servers are listening")
web.serve_forever()
