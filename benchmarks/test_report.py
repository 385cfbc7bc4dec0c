"""The size of a large run's report, and how soon it opens and follows a zoom."""

import time

import numpy as np
import pytest

from tests import constructed
from tests.report.browser import Reader, chromium
from tricore_instrumentation import make_report

#: Turn the wheel once in each frame, in and then out again, and give the milliseconds from each frame to the next.
ZOOM = """async canvas => {
    const {x, width} = canvas.getBoundingClientRect(), times = [];
    for (let turn = 0; turn <= 40; turn++) {
        const wheel = {deltaY: turn < 20 ? -40 : 40, ctrlKey: true, clientX: x + width / 2, bubbles: true};
        canvas.dispatchEvent(new WheelEvent("wheel", wheel));
        await new Promise(requestAnimationFrame);
        times.push(performance.now());
    }
    return times.slice(1).map((time, k) => time - times[k]);
}"""


@pytest.mark.parametrize(("ranks", "steps"), [(16, 22_400), (4096, 88)])
def test_report_of_ten_million_events(ranks, steps, tmp_path, benchmark, figure):
    assert constructed.generate(tmp_path / "run", ranks, steps, slow=ranks // 3) >= 10**7
    path = benchmark.pedantic(lambda: make_report(tmp_path / "run").save(tmp_path / "run.html"), rounds=1)
    opening, frames = [], []
    with chromium() as browser:
        for _ in range(3):
            reader, start = Reader(browser), time.perf_counter()
            reader.open(path).page.evaluate("new Promise(requestAnimationFrame)")
            opening.append(time.perf_counter() - start)
            frames += reader.page.locator("#timeline canvas").last.evaluate(ZOOM)
            assert f"rank {ranks // 3} in 'physics'" in reader.settled().text("#answer")
            reader.page.close()
    name = f"report of 10⁷ events, {ranks} ranks"
    figure(f"{name}: s to read, analyse and write", [benchmark.stats["mean"]])
    figure(f"{name}: MB", [path.stat().st_size / 1e6], "under 20")
    figure(f"{name}: s to open", opening, "under 3")
    figure(f"{name}: ms a frame, zooming", frames)
    figure(f"{name}: ms a frame, 95th percentile", [np.percentile(frames, 95)], "under 100")
