import shutil

import pytest

FLAGS = "gpu quic background-networking component-update sync"


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{flag}" for flag in FLAGS.split())]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.mark.parametrize("width", [320, 1280])
@pytest.mark.parametrize("name", ["two", "crowded"])
def test_the_page_fits_and_is_inert(browser, studies, pages, tmp_path, name, width):
    path = tmp_path / "report.html"
    path.write_text(pages(name), "utf-8")
    # Without its content policy, the page is safe only if every name is escaped.
    page = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=True, offline=True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    for summary in page.locator("summary").all():
        summary.click()

    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("[document.scripts.length, 'ran' in window]") == [0, False]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    sizes = page.evaluate("[...document.images].map(one => [one.naturalWidth, one.width, one.height])")
    assert len(sizes) >= 9
    assert all(natural > 0 and 280 <= across <= width and down > 100 for natural, across, down in sizes)
    finding = " ".join(studies(name).summary().sentences)
    assert page.inner_text("#verdict").split() == finding.replace("\x1b", "\ufffd").split()
    assert page.locator("#verdict").bounding_box()["y"] < 150
    assert page.locator("#comparison tbody tr").count() == len(studies(name).table)
    assert page.locator("#decisions tbody tr").count() == studies(name).decisions.shape[1]
    if width > 1000:
        assert page.eval_on_selector("#comparison .scroll", "one => one.scrollWidth <= one.clientWidth")
    page.close()
