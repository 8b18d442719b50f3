"""A real browser with no network."""

import io
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

FLAGS = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
HOSTILE = '<b>&"=1+1'


@contextmanager
def opened(path):
    """Fails if the page raises an error or asks for anything outside itself."""
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs Chromium on the PATH")
    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser, args=FLAGS).new_context(offline=True).new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector(".pane[data-drawn]", timeout=120_000)
        yield page
    assert not faults


def show(page, layer, pane=0):
    """The pixels of a pane once it shows `layer`, and the entries of its legend."""
    node = page.locator(".pane").nth(pane)
    node.locator(".layer").select_option(layer)
    page.wait_for_function("([node, layer]) => node.dataset.layer === layer", arg=[node.element_handle(), layer])
    return pixels(page, pane), node.locator(".legend button").all_inner_texts()


def pixels(page, pane=0):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return np.asarray(Image.open(io.BytesIO(page.locator(".stage").nth(pane).screenshot())).convert("RGB"), int)


def share_drawn(image):
    return (np.abs(image - (0x20, 0x24, 0x2C)).sum(2) > 12).mean()
