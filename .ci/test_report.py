"""The report in a real browser, and the events in a real TensorBoard. `.ci/report` runs this."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

NAME = '<b>"x"</b>'
STEPS = 400
SETTINGS = "conv_widths=[8,8,8] hidden=32 n=4 d=4 batch=8 init_scale=0.2 learning_rate=2e-3"
PIXELS = "[...document.querySelectorAll('#views canvas')].map(canvas => canvas.toDataURL())"


def command(*arguments):
    return [os.environ["LIEVAE"], *map(str, arguments)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a run that was reported on while it trained, then killed, and then resumed."""
    folder = tmp_path_factory.mktemp("runs")
    settings = [f"--set={setting}" for setting in [*SETTINGS.split(), "checkpoint_every=150"]]
    train = command("train", "--preset=dsprites", f"--steps={STEPS}", "--out", NAME, *settings)
    log = folder / NAME / "metrics.jsonl"
    with subprocess.Popen(train, cwd=folder) as child:
        while not log.exists() or log.read_text().count("\n") < 170:
            assert child.poll() is None
            time.sleep(0.001)
        child.send_signal(signal.SIGSTOP)
        try:
            subprocess.run(command("report", NAME, "--out=early"), cwd=folder, check=True)
        finally:
            child.kill()
    subprocess.run(command("train", "--resume", NAME), cwd=folder, check=True)
    return folder


@pytest.fixture
def page():
    """A tab with no network, which must meet no error and ask for nothing but its own file."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors, requests = browser.new_page(offline=True), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        yield page
        assert errors == []
        assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_a_click_shows_a_pair_and_the_slider_moves_it(folder, page):
    alone = shutil.copy(folder / NAME / "report.html", folder / "alone.html")
    page.goto(alone.as_uri())
    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.locator("b")).to_have_count(0)
    with (folder / NAME / "figures/pairs.csv").open() as file:
        pairs = list(csv.DictReader(file))

    seen = []
    for place, pair in enumerate(pairs):
        page.click(f'#explorer [data-pair="{place}"]')
        title = f"a = latent {pair['i']}, b = latent {pair['j']}: {pair['class']}"
        expect(page.locator("#pair option:checked")).to_contain_text(title)
        shown = re.search(r"Δ = (\S+)", page.inner_text("#numbers")).group(1)
        assert float(shown) == pytest.approx(float(pair["delta"]), rel=5e-3)
        page.wait_for_function(f"seen => !seen.includes({PIXELS}.join())", arg=seen)
        seen.append(",".join(page.evaluate(PIXELS)))

    page.locator("#strength").fill("10")
    expect(page.locator("#amount")).to_have_text("a = b = 3")
    ab, ba, difference = page.evaluate(PIXELS)
    assert ab != ba and f"{ab},{ba},{difference}" not in seen
    page.locator("#strength").fill("4")
    expect(page.locator("#effect")).to_contain_text("Here Δ is 0.")
    ab, ba, nothing = page.evaluate(PIXELS)
    assert ab == ba and nothing != difference
    assert page.evaluate("[...document.images].every(film => film.naturalWidth == 64)")


def test_a_run_that_is_training_has_a_page(folder, page):
    page.goto((folder / "early/report.html").as_uri())
    expect(page.locator("section").first).to_contain_text("The run is not finished")
    expect(page.locator("#training")).to_be_visible()


def test_runs_are_compared(folder, page):
    other = ["--config", f"{NAME}/config.toml", "--steps=20", "--out=other"]
    subprocess.run(command("train", *other), cwd=folder, check=True)
    subprocess.run(command("report", NAME, "other", "--out=both"), cwd=folder, check=True)
    page.goto((folder / "both/report.html").as_uri())
    expect(page.locator("table").first.locator("td").first).to_have_text(NAME)
    expect(page.locator("b")).to_have_count(0)
    figures = list((folder / "both/figures").glob("*.svg"))
    assert len(figures) == page.locator("figure[id]").count() == 16
    for figure in figures:
        assert ElementTree.parse(figure).getroot().tag == "{http://www.w3.org/2000/svg}svg"


def test_numpy_reads_the_uncertainty_of_images_that_are_brought(folder):
    np.save(folder / "mine.npy", np.random.default_rng(0).integers(0, 256, (9, 64, 64), "u1"))
    cache = {**os.environ, "LIEVAE_CACHE": str(folder / "cache")}
    diagnose = command("diagnose", NAME, "--data=mine.npy", "--out=found")
    subprocess.run(diagnose, cwd=folder, env=cache, check=True)
    found = np.load(folder / "found/uncertainty.npz")
    assert found["index"].tolist() == list(range(9))
    norms = np.linalg.norm(found["map"], axis=(1, 2))
    np.testing.assert_allclose(norms, found["uncertainty"], rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize("fast", ["true", "false"])
def test_tensorboard_has_each_step_once(folder, fast):
    log = (folder / NAME / "metrics.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in log]
    expected = {
        "train/phase": [(step, records[step - 1]["phase"]) for step in range(1, STEPS + 1)],
        "train/recon": [(r["step"], r["recon"]) for r in records if not r["g_hat"]],
        "diagnostic/r_bar": [
            (r["step"], r["diagnostic"]["r_bar"]) for r in records if "diagnostic" in r
        ],
    }
    options = ["--host=127.0.0.1", "--port=0", f"--load_fast={fast}", f"--logdir={folder / NAME}"]
    serve = [sys.executable, "-m", "tensorboard.main", *options]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if "Press CTRL+C" in line)
            address = re.search(r"http://127\.0\.0\.1:\d+", line).group()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def get(route):
                return json.load(opener.open(f"{address}/data/plugin/scalars/{route}"))

            for _ in range(100):
                loaded = "train/phase" in get("tags").get(".", {})
                if loaded and get("scalars?run=.&tag=train/phase")[-1][1] == STEPS:
                    break
                time.sleep(0.2)
            for tag, points in expected.items():
                events = get(f"scalars?run=.&tag={tag}")
                assert all(0 < time.time() - when < 3600 for when, _, _ in events)
                found = [(step, value) for _, step, value in events]
                assert found == [(step, float(np.float32(value))) for step, value in points]
        finally:
            server.terminate()
