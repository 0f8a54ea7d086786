"""The web page, in Chromium.

The tests use only real clicks, taps and key presses. Playwright's `fill()` and `focus()` bypass pointer events, so
they succeed on a control that a user cannot reach.
"""

import io
import os
import re
import shutil

import httpx
import numpy as np
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from polling import TIMEOUT_SECONDS, wait_until

from sketchseek.api.http_client import LocalTokenAuth
from sketchseek.api.user_state import find_local_token
from sketchseek.samples.sketches import SKETCH_STROKES
from sketchseek_gateway.sign_in import get_redirect_path

pytestmark = pytest.mark.slow

TIMEOUT_MS = 1000 * TIMEOUT_SECONDS
READ_TOKEN = "r" * 20

expect.set_options(timeout=TIMEOUT_MS)


def get_sign_in_path(url):
    local_token = find_local_token("127.0.0.1", httpx.URL(url).port)
    return f"/#token={local_token.token}" if local_token else "/"


@pytest.fixture(scope="module")
def browser():
    executable_path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not executable_path:
        pytest.skip("Chromium is not on PATH, and CHROMIUM is not set")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def open_page(browser, running_gateway):
    """Return a function that opens the page. Teardown asserts that it threw nothing and contacted no other host."""
    page_errors = []
    external_urls = []
    contexts = []

    def open_in_new_context(url=running_gateway.url, **context_options):
        def record_if_external(request):
            if not request.url.removeprefix("blob:").startswith(url):
                external_urls.append(request.url)

        context = browser.new_context(base_url=url, **context_options)
        contexts.append(context)
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: page_errors.append(error))
        page.on("request", record_if_external)
        page.goto(get_sign_in_path(url))
        return page

    yield open_in_new_context
    for context in contexts:
        context.close()
    assert page_errors == []
    assert external_urls == []


@pytest.fixture
def page(open_page):
    page = open_page(viewport={"width": 1280, "height": 800})
    expect(get_cards(page)).to_have_count(48)
    return page


@pytest.fixture
def get_name_pattern(sample_models):
    """Return a function that gives a pattern for the file names of the sample models of a class."""

    def compile_pattern(class_name):
        return re.compile("|".join(path.name for path in sample_models if sample_models[path] == class_name))

    return compile_pattern


def get_cards(page, **options):
    return page.locator("#results .card", **options)


def wait_for_results(page):
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")


def assert_focused(locator):
    """Focus changes synchronously, so this fails at once instead of waiting for the timeout."""
    assert locator.evaluate("element => element === document.activeElement")


def click_and_type(locator, text):
    """Replace the text of an input as a user would."""
    locator.click()
    assert_focused(locator)
    locator.page.keyboard.press("ControlOrMeta+a")
    locator.page.keyboard.type(text)


def press_tab_until_focused(locator):
    for _ in range(30):
        locator.page.keyboard.press("Tab")
        if locator.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab never reaches {locator}")


def draw_strokes(page, strokes):
    """Draw with the mouse, using at most 12 points per stroke. Coordinates run from 0 to 100."""
    bounds = page.locator("#canvas").bounding_box()
    for stroke in strokes:
        points = np.array(stroke)[:: len(stroke) // 12 + 1] / 100 * bounds["width"] + (bounds["x"], bounds["y"])
        page.mouse.move(*points[0])
        page.mouse.down()
        for point in points[1:]:
            page.mouse.move(*point)
        page.mouse.up()
    wait_for_results(page)


def drop_file(page, path):
    """Drag a file onto the page through the browser's input pipeline, as the operating system would."""
    session = page.context.new_cdp_session(page)
    drag_data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": 200, "y": 200, "data": drag_data})


def capture_grayscale(target):
    return np.asarray(Image.open(io.BytesIO(target.screenshot())).convert("L"), float)


def capture_viewer(viewer):
    """Return the pixels of the 3D view, without its focus outline and its caption."""
    for _ in range(3):  # The canvas is resized in one frame, and drawn in the next.
        viewer.page.evaluate("new Promise(requestAnimationFrame)")
    return capture_grayscale(viewer)[20:-60, 20:-20]


def pause_clock(page):
    """Stop the page's timers, until the test advances `page.clock`."""
    page.clock.install(time=0)
    page.clock.pause_at(24 * 60 * 60)


def test_drawing_chair_finds_chairs_and_shows_parts(page, get_name_pattern, wordnet_lexicon):
    draw_strokes(page, SKETCH_STROKES["chair"])
    for rank in range(3):
        expect(get_cards(page).nth(rank)).to_contain_text(get_name_pattern("chair"))
    thumbnail = page.locator("#results img").first
    assert thumbnail.evaluate("image => image.decode().then(() => image.naturalWidth)") == 320

    page.locator("#chips").get_by_role("button", name="chair", exact=True).click()
    expect(get_cards(page, has_text=get_name_pattern("airplane"))).to_have_count(0)
    page.get_by_role("button", name="Parts").click()
    expect(page.locator("#parts")).to_contain_text(re.compile(r"Seen as chair.*leg#n#3\+"))

    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#chips")).to_have_text("48 models")
    page.keyboard.press("Control+z")
    expect(get_cards(page).first).to_contain_text(get_name_pattern("chair"))


def test_eraser_removes_only_points_on_its_path(page):
    draw_strokes(page, [[(10, 50), (90, 50)]])
    page.get_by_role("button", name="Eraser").click()
    with page.expect_request("**/search"):
        draw_strokes(page, [[(50, 10), (50, 90)]])
    pixels = capture_grayscale(page.locator("#canvas"))
    size = len(pixels)
    is_dark = [pixels[size // 2, int(fraction * size)] < 128 for fraction in (0.25, 0.5, 0.75)]
    assert is_dark == [True, False, True]


def test_stale_response_does_not_replace_newer_results(page, get_name_pattern):
    blocked_routes = []
    page.route("**/search", lambda route: blocked_routes.append(route), times=1)
    pause_clock(page)
    for text in ("a guitar", "a vase"):
        click_and_type(page.get_by_role("searchbox"), text)
        page.clock.run_for(1000)
    wait_until(lambda: page.title() and blocked_routes)  # Playwright runs route handlers only during a browser call.
    blocked_routes[0].continue_()
    wait_for_results(page)
    expect(get_cards(page).first).to_contain_text(get_name_pattern("vase"))


def test_refresh_keeps_unchanged_card_elements(page):
    card = get_cards(page).first.element_handle()
    with page.expect_response("**/models?*"):
        page.evaluate("dispatchEvent(new Event('library-changed'))")
    wait_for_results(page)
    assert card.evaluate("card => card.isConnected")


def test_refresh_retries_failed_thumbnails(page):
    page.route("**/thumbnail", lambda route: route.fulfill(status=404))
    page.reload()
    thumbnail = get_cards(page).first.locator("img")
    expect(thumbnail).to_have_attribute("data-failed", "true")
    page.unroute("**/thumbnail")
    page.evaluate("dispatchEvent(new Event('library-changed'))")
    expect(thumbnail).to_have_js_property("naturalWidth", 320)


def test_upload_is_searchable_viewable_and_escaped(page):
    file_name = "<img src=x onerror=alert(1)> ring.stl"
    ring_stl = trimesh.creation.torus(3, 1).export(file_type="stl")
    with page.expect_file_chooser() as file_chooser:
        page.get_by_role("button", name="Add models").click()
    file_chooser.value.set_files({"name": file_name, "mimeType": "model/stl", "buffer": ring_stl})
    expect(page.locator("#toast")).to_contain_text("Added 1 model.")
    click_and_type(page.get_by_role("searchbox"), "a doughnut")
    expect(page.locator("#chips")).to_contain_text("Looks like")
    expect(get_cards(page).first).to_contain_text(file_name)

    get_cards(page).first.click()
    expect(page.locator("#panel")).to_contain_text("8 × 8 × 2")  # noqa: RUF001
    viewer = page.locator("#panel canvas")
    expect(viewer).to_be_visible()
    initial_pixels = capture_viewer(viewer)
    viewer.hover()
    page.mouse.down()
    page.mouse.move(500, 300)
    page.mouse.up()
    assert initial_pixels.std() > 10
    assert abs(capture_viewer(viewer) - initial_pixels).mean() > 3

    click_and_type(page.locator("#panel").get_by_label("Label"), "<i>ring</i>")
    page.keyboard.press("Enter")
    expect(get_cards(page).first).to_contain_text("<i>ring</i>")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.suggested_filename.endswith(".stl")
    assert len(trimesh.load_mesh(download.value.path(), "stl").faces)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#status-summary")).to_have_text("48 models")


def test_panel_content_accepts_pointer_and_backdrop_closes_it(page, wordnet_lexicon):
    get_cards(page).first.click()
    panel = page.locator("#panel")
    synset_input = panel.get_by_label("Kind")
    expect(synset_input).to_have_value(re.compile("#n#"))
    click_and_type(synset_input, "table#n#2")
    page.keyboard.press("Enter")
    expect(panel).to_contain_text("As you corrected it")
    click_and_type(synset_input, " ")  # A blank value removes the correction.

    viewer = panel.locator("canvas")
    viewer.click()  # Leaving the input saves it.
    assert_focused(viewer)
    expect(panel).not_to_contain_text("As you corrected it")
    initial_pixels = capture_viewer(viewer)
    for _ in range(4):
        page.keyboard.press("+")
    assert abs(capture_viewer(viewer) - initial_pixels).mean() > 1

    panel.get_by_text("Triangles").dblclick(position={"x": 8, "y": 8})
    assert page.evaluate("getSelection().toString()").strip() == "Triangles"
    page.mouse.click(5, 5)
    expect(panel).to_be_hidden()


def test_filter_input_narrows_results_until_its_chip_is_removed(page, sample_models):
    page.get_by_text("Filters and method").click()
    click_and_type(page.get_by_label("Format"), "stl")
    page.keyboard.press("Tab")
    expect(get_cards(page)).to_have_count(sum(path.suffix == ".stl" for path in sample_models))
    page.get_by_role("button", name="Format stl").click()
    expect(get_cards(page)).to_have_count(48)


def test_relevance_feedback_stores_example_and_can_be_undone(page, running_gateway):
    def get_example_and_label_counts():
        status = httpx.get(
            f"{running_gateway.url}/api/v1/status", auth=LocalTokenAuth(), timeout=TIMEOUT_SECONDS
        ).json()
        return status["examples"], status["labelled"]

    draw_strokes(page, SKETCH_STROKES["table"])
    pause_clock(page)  # Keeps the toast with the Undo button open.
    page.locator("#results .feedback-button").first.click()
    expect(page.locator("#toast")).to_contain_text("is now an example of")
    assert get_example_and_label_counts() == (1, 1)
    with page.expect_response("**/labels"):
        page.locator("#toast").get_by_role("button", name="Undo").click()
    assert get_example_and_label_counts() == (0, 0)


def test_dropped_image_dropped_mesh_and_library_model_are_queries(
    page, get_name_pattern, sample_sketches, sample_models
):
    drop_file(page, sample_sketches["bicycle"])
    expect(page.get_by_label("Read the image as")).to_have_value("sketch")
    expect(get_cards(page).first).to_contain_text(get_name_pattern("bicycle"))

    table_path = min((path for path in sample_models if sample_models[path] == "table"), key=os.path.getsize)
    drop_file(page, table_path)
    expect(get_cards(page).first).to_contain_text(table_path.name)

    get_cards(page, has_text=get_name_pattern("guitar")).first.click()
    page.get_by_role("button", name="More like this").click()
    expect(get_cards(page).nth(1)).to_contain_text(get_name_pattern("guitar"))


def test_tree_branch_becomes_search_filter(page, get_name_pattern, wordnet_lexicon):
    page.get_by_role("link", name="Tree").click()
    page.get_by_role("button", name="furniture").click()
    page.get_by_role("button", name="Search among").click()
    expect(page.locator("#chips")).to_contain_text("Kind of furniture")
    expect(get_cards(page, has_text=get_name_pattern("chair"))).to_have_count(4)
    expect(get_cards(page, has_text=get_name_pattern("car"))).to_have_count(0)


def test_drawing_and_browsing_work_with_keyboard_only(page):
    press_tab_until_focused(page.locator("#canvas"))
    with page.expect_request("**/search"):
        for key in ["Space", *["ArrowUp"] * 8, *["ArrowRight"] * 8, "Space"]:
            page.keyboard.press(key)
    wait_for_results(page)
    press_tab_until_focused(get_cards(page).first)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#panel h2")).to_have_text(page.locator("#results .card > span").nth(1).inner_text())
    page.keyboard.press("Escape")
    expect(get_cards(page).nth(1)).to_be_focused()


def test_redirect_file_signs_in_without_cookie_or_token_in_any_url(browser, running_gateway):
    url = httpx.URL(running_gateway.url)
    token = find_local_token(url.host, url.port).token
    with browser.new_context() as context:
        context.set_default_timeout(TIMEOUT_MS)
        other_page = context.new_page()
        other_page.goto(f"{url}/#token=expired")
        expect(other_page.get_by_text("The token in this link is not valid")).to_be_visible()

        page = context.new_page()
        requests = []
        page.on("request", lambda request: requests.append(request))
        page.goto(get_redirect_path(url.host, url.port).as_uri())
        expect(get_cards(page)).to_have_count(48)
        expect(get_cards(page).first.locator("img")).to_have_js_property("naturalWidth", 320)
        assert (page.url, context.cookies()) == (f"{url}/", [])
        assert not any(token in request.url + request.headers.get("referer", "") for request in requests)
        page.reload()
        expect(get_cards(page)).to_have_count(48)
        expect(get_cards(other_page)).to_have_count(48)


def test_phone_in_dark_mode_with_read_token(open_page, run_serve_command, copy_sample_model, model_directory, tmp_path):
    copy_sample_model("chair", name="a")
    copy_sample_model("chair", name="b")
    (model_directory / "bad.stl").touch()
    with run_serve_command(tmp_path / "data", model_directory, SKETCHSEEK_READ_TOKEN=READ_TOKEN) as (_, url):
        viewport = {"width": 360, "height": 720}
        page = open_page(url, viewport=viewport, color_scheme="dark", has_touch=True, is_mobile=True)
        page.get_by_label("Token").tap()
        page.keyboard.type(READ_TOKEN)
        page.keyboard.press("Enter")
        expect(get_cards(page)).to_have_count(2)
        expect(page.get_by_role("button", name="Add models")).to_be_hidden()

        get_cards(page).first.tap()
        label_input = page.locator("#panel").get_by_label("Label")
        label_input.tap()
        expect(label_input).to_be_focused()
        expect(label_input).not_to_be_editable()
        page.get_by_role("button", name="Close").tap()

        page.locator("#canvas").tap()
        expect(page.get_by_role("button", name="Undo")).to_be_enabled()
        expected_texts = {"Duplicates": "the same bytes", "Library": "the file is empty", "Search": "Eraser"}
        for view_name, expected_text in expected_texts.items():
            page.get_by_role("link", name=view_name, exact=True).tap()
            expect(page.get_by_text(expected_text)).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]
        assert np.median(capture_grayscale(page)) < 60
