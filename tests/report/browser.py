"""A report in a browser's tab, used as a reader would."""

import csv
import io
from pathlib import Path
from xml.etree import ElementTree

DESKTOP = {"width": 1000, "height": 700}
HOSTILE = [
    "<script>document.title='owned'</script>",
    "</script><img src=x onerror=\"document.title='owned'\"><!--",
    "=1+1",
    "$data ${script} &amp; &x; __proto__",
    '<a href="x">%{y}</a><br>$\\a$',
]


class Report:
    def __init__(self, context):
        self.tab, self.faults = context.new_page(), []
        self.tab.on("pageerror", lambda error: self.faults.append(error))
        self.tab.on("console", lambda message: self.faults.append(message.text))
        self.tab.on("request", self._note)

    def _note(self, request):
        if not request.url.startswith(("blob:", "data:")) and "index.html" not in request.url:
            self.faults.append(request.url)

    def open(self, path):
        self.tab.goto(Path(path).as_uri())
        return self

    def check(self):
        """The page has raised no error, and has asked for nothing but itself."""
        faults, self.faults[:] = list(self.faults), []
        assert self.tab.title() == "hzlib report" and faults == []

    def column(self, name, section="summary"):
        table = self.tab.locator(f"#{section} .scroll")
        index = table.locator("th").all_text_contents().index(name) + 1
        return table.locator(f"td:nth-child({index})").all_text_contents()

    def system(self, tag):
        """Open a system from the summary."""
        search = self.tab.get_by_label("Filter by tag")
        search.fill(tag)
        self.tab.locator("#summary").get_by_role("link", name=tag, exact=True).click()
        self.shows(tag)
        search.evaluate("input => {input.value = ''; input.dispatchEvent(new Event('input'))}")
        return self.tab.locator("#system")

    def shows(self, tag):
        heading = "text => document.querySelector('#system h2').textContent === text"
        self.until(heading, f"System {tag}")

    def until(self, test, argument=None):
        # Playwright's own wait needs `eval`, which the page forbids.
        wait = "(argument) => new Promise((done, fail) => { setTimeout(fail, 30000); "
        wait += f"setInterval(() => ({test})(argument) && done(), 50); }})"
        self.tab.evaluate(wait, argument)

    def figure(self, section, title):
        caption = self.tab.locator("figcaption b").get_by_text(title, exact=True)
        figure = self.tab.locator(f"#{section} figure").filter(has=caption)
        figure.locator(".main-svg").first.wait_for()
        return figure

    def settle(self):
        """Wait until every figure has been drawn."""
        self.tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        self.until("() => waiting.size === 0")

    def download(self, place, name):
        with self.tab.expect_download() as started:
            place.get_by_role("button", name=name, exact=True).click()
        return Path(started.value.path()).read_bytes()

    def table(self, figure):
        return list(csv.DictReader(io.StringIO(self.download(figure, "CSV").decode())))

    def drawing(self, figure):
        """The saved SVG's root, and its texts."""
        root = ElementTree.fromstring(self.download(figure, "SVG"))
        texts = ("".join(text.itertext()) for text in root.findall(".//{*}text"))
        return root, [text.replace("\u200b", "") for text in texts]

    def point_at(self, mark):
        mark.scroll_into_view_if_needed()
        box = mark.bounding_box()
        place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.tab.mouse.move(*place, steps=2)
        return place

    def click_last_point(self, figure):
        # Plotly reports a click only on a point whose label it has drawn, which it does with a lag.
        self.settle()
        place = self.point_at(figure.locator(".scatterlayer .point").last)
        figure.locator(".hoverlayer text").first.wait_for()
        self.tab.mouse.click(*place, delay=99)


def numbers(rows, name):
    return [float(row[name]) for row in rows]
