"""The page in a real browser, as a file and with no network."""

import shutil

import onnx
import pytest

from tests.layers import stack

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = [
    "</script><script>document.title='run'</script>",
    "\"'><img src=x onerror=\"document.title='run'\">",
    "<!--<script>{{ 7 * 7 }}&lt;&no;",
    "bell\x07\x00\u202eend\n",
]


@pytest.mark.skipif(not CHROMIUM or not shutil.which("dot"), reason="needs Chromium and Graphviz")
def test_blocks_open_the_search_finds_and_names_stay_text(trace, tmp_path):
    from playwright.sync_api import sync_playwright

    proto = onnx.load(path := stack(tmp_path / "model.onnx"))
    for node, name in zip(proto.graph.node[-len(HOSTILE) :], HOSTILE):
        node.name = f"/head/{name}"
    proto.metadata_props.add(key=HOSTILE[0], value=HOSTILE[1])
    onnx.save(proto, path)
    assert trace("draw", path, "-o", tmp_path / "report.html").status == 0

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        page.set_default_timeout(20_000)
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "report.html").as_uri())
        drawing, chosen = page.locator("figure:visible"), page.locator(".row.chosen")

        # A box of the drawing opens its block, in the drawing and in the outline.
        assert "Softmax" not in drawing.text_content()
        drawing.locator(".kind-attention a").click()
        assert "Softmax" in drawing.text_content()
        softmax = page.locator(".row:not(summary)", has_text="Softmax")
        assert softmax.is_visible()
        page.keyboard.press("ArrowLeft")
        assert not softmax.is_visible()
        page.keyboard.press("Enter")
        assert softmax.is_visible()

        # An op of a copy that is not drawn leads to its twin.
        page.keyboard.press("/")
        page.keyboard.type("layers.5 relu")
        assert page.locator("#results a").count() == 1
        page.keyboard.press("Enter")
        assert "Relu" in chosen.inner_text() and chosen.is_visible()
        assert "Relu" in drawing.locator(".chosen").text_content()

        page.keyboard.press("/")
        page.keyboard.press("Escape")
        assert "Relu" in page.locator(":focus").inner_text()

        for name in [*HOSTILE[:-1], "bell\\x07\\x00\\u202eend\\n"]:
            page.fill("#search", name)
            assert f"/head/{name}" in page.locator("#results a").last.inner_text()
            for _ in page.locator("#results a").all():
                page.keyboard.press("ArrowDown")
            page.keyboard.press("Enter")
            assert name in chosen.inner_text()
        assert page.title() == "model.onnx" and page.locator("img").count() == 0
        assert page.locator("script").count() == 2
        assert not complaints and requests == [address]
