"""Open a report in Chromium, and use it as a reader does."""

import shutil
from contextlib import contextmanager

import pytest

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
#: The width of the labels beside the time axis, in pixels.
MARGIN = 132
LANES, STACK = "What each rank", "The call stack"
#: Where the relay's four ranks and one stream are, as shares of the timeline's height.
RANK, STREAM = (0.05, 0.27, 0.5, 0.72), 0.95
WIDTH, HEIGHT = 1280, 900


@contextmanager
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright: install the extra 'dev'")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=_QUIET)


class Reader:
    """Each action returns when the page has finished following it."""

    def __init__(self, browser, **options):
        self.page = self.frame = browser.new_page(**{"viewport": {"width": WIDTH, "height": HEIGHT}} | options)
        self.errors, self.requests = [], []
        self.page.on("console", lambda message: self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def open(self, path, fragment=""):
        self.page.goto(path.as_uri() + fragment)
        self.requests.remove(path.as_uri())
        self.frame = self.page.frames[-1]
        return self.settled()

    def reload(self):
        """Of the report's own frame."""
        with self.frame.expect_navigation():
            self.frame.evaluate("setTimeout(() => location.reload())")
        self.requests[:] = [url for url in self.requests if url != self.frame.url.partition("#")[0]]
        return self.settled()

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": HEIGHT})
        self.frame.evaluate("dispatchEvent(new Event('resize'))")  # The browser's own event may come later.
        return self.settled()

    def settled(self):
        assert self.errors == []
        self.frame.wait_for_selector("body[aria-busy=false]", state="attached")
        return self

    def text(self, selector):
        return " ".join(self.frame.inner_text(selector).split())

    def rows(self, selector):
        """A table's other cells, by the first word of each row."""
        cells = self.frame.locator(f"{selector} tbody tr").all_inner_texts()
        words = [[" ".join(cell.strip("▾▸\n").split()) for cell in row.split("\t")] for row in cells]
        return {row[0]: [cell for cell in row[1:] if cell] for row in words}

    def click(self, selector):
        self.frame.click(selector)
        return self.settled()

    def enter(self, **fields):
        for name, value in fields.items():
            self.frame.fill(f"#{name.strip('_')}", str(value))
            self.frame.press(f"#{name.strip('_')}", "Enter")
            self.settled()

    def values(self, *fields):
        return [float(self.frame.input_value(f"#{name}")) for name in fields]

    def _bounds(self, selector):
        """Scroll to an element and wait for a frame before measuring it, since a late scroll hides the tooltip."""
        element = self.frame.locator(selector)
        element.evaluate("element => element.scrollIntoView({block: 'center'})")
        self.frame.evaluate("new Promise(requestAnimationFrame)")
        return element.bounding_box()

    def box(self, label):
        """The bounds of the canvas with this label."""
        return self._bounds(f'canvas[aria-label^="{label}"]')

    def middle(self, selector):
        box = self._bounds(selector)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def point(self, label, seconds, down=0.5):
        """On such a canvas, the place of a time, at a share of its height."""
        box, (start, end) = self.box(label), self.values("from", "to")
        across = (seconds - start) / (end - start)
        return box["x"] + MARGIN + across * (box["width"] - MARGIN), box["y"] + down * box["height"]

    def hover(self, point):
        """The event of an earlier scroll may come late and hide the tooltip, so the pointer comes again."""
        for _ in range(3):
            self.page.mouse.move(point[0] + 1, point[1])
            self.page.mouse.move(*point)
            if shown := self.frame.eval_on_selector("#tooltip", "tip => tip.checkVisibility() && tip.innerText"):
                return " ".join(shown.split())
            self.frame.evaluate("new Promise(requestAnimationFrame)")
        return None

    def press(self, point):
        self.page.mouse.click(*point)
        return self.settled()

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()
        return self.settled()
