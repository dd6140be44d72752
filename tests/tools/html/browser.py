"""Drives headless Chromium through its DevTools pipe, with real pointer and key events."""

import base64
import contextlib
import json
import os
import select
import subprocess

TIMEOUT = 120

FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--hide-scrollbars",
    # The pages are our own, and containers often lack what the sandbox needs.
    "--no-sandbox",
    # A sandboxed frame then stays in the page's process, where this one session reaches it.
    "--disable-features=IsolateSandboxedIframes",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


class Browser:
    def __init__(self, profile):
        # Chromium reads descriptor 3 and writes 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null </dev/null', "sh"]
        self.process = subprocess.Popen(
            [*command, *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self.unread, self.calls, self.events, self.session = b"", 0, [], {}
        self.context = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self.process.stdin.close()
        try:
            self.process.wait(TIMEOUT)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "Chromium hangs"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def call(self, method, **params):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.calls:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def complaints(self):
        """Uncaught exceptions, and errors in the console, since the page was opened."""
        errors = [log for log in self.seen("Log.entryAdded") if log["entry"]["level"] == "error"]
        return self.seen("Runtime.exceptionThrown") + errors

    def run(self, script):
        answer = self.call(
            "Runtime.evaluate",
            expression=script,
            returnByValue=True,
            awaitPromise=True,
            **self.context,
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    @contextlib.contextmanager
    def inside_frame(self):
        """Scripts run in the page's only frame, which must lie at the window's top left."""
        self.context = {
            "contextId": self.seen("Runtime.executionContextCreated")[-1]["context"]["id"]
        }
        try:
            yield
        finally:
            self.context = {}

    def until(self, condition):
        return self.run(
            "new Promise(done => { const look = () => { const value = " + condition + ";"
            "value ? done(value) : setTimeout(look, 5); }; look(); })"
        )

    def open(self, path, width=1280, height=900, scheme="light", scale=1):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=scale,
            mobile=False,
        )
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])
        self.events.clear()
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self.events.append(self.receive())
        assert self.until("document.body.dataset.state") == "ready", self.text("#status")

    def each(self, selector, expression):
        """`expression` of every element `e` that matches."""
        return self.run(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})"
        )

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def table(self, selector):
        return self.each(selector, "[...e.cells].map(cell => cell.textContent)")

    def box(self, selector, having=""):
        """Scrolls to the first match that has this text, and gives its place in the window."""
        return self.run(
            f"{{ const e = [...document.querySelectorAll({json.dumps(selector)})]"
            f".find(e => e.textContent.includes({json.dumps(having)}));"
            "e.scrollIntoView({block: 'center'});"
            "new Promise(done => requestAnimationFrame(() =>"
            "done(e.getBoundingClientRect().toJSON()))) }"
        )

    def mouse(self, kind, x, y, button="left"):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button=button, clickCount=1)

    def hover(self, x, y):
        self.mouse("mouseMoved", x, y, "none")

    def drag(self, x, y, to_x):
        self.mouse("mousePressed", x, y)
        if to_x != x:
            self.mouse("mouseMoved", to_x, y)
        self.mouse("mouseReleased", to_x, y)

    def click(self, selector, having="", across=0.5, down=0.5):
        box = self.box(selector, having)
        x = box["x"] + across * box["width"]
        self.drag(x, box["y"] + down * box["height"], x)

    def press(self, key, code=0):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)

    def type(self, selector, text):
        self.click(selector)
        self.run("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    def screenshot(self, path, height=None):
        """The page from its top: all of it, or `height` pixels."""
        whole = self.call("Page.getLayoutMetrics")["cssContentSize"]
        clip = whole | {"height": height or whole["height"], "scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(shot["data"]))
