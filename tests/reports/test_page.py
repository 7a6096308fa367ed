"""The page, in a real browser."""

import json
import shutil

import pytest

from jevoss.reports.layouts import lay_out

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report, or a text of HTML. The test fails if the page then complains or asks for anything."""
    pages, trouble = [], []

    def open_page(report, width=1100, **options):
        path = tmp_path / f"page{len(pages)}.html"
        path.write_text(report, "utf-8", "backslashreplace") if isinstance(report, str) else report.save(path)
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}, **options))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        return page

    open_page.trouble = trouble
    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


def test_every_kind_opens_with_its_verdict_and_fits_a_phone(visit, each_report):
    page = visit(each_report, width=375)
    said = [str(line).replace("`", "") for line in lay_out(each_report.result).summary]
    assert page.locator(".verdict li").all_inner_texts() == said
    assert page.locator("h2").last.inner_text() == "Repeat this"
    page.evaluate("for (const part of document.querySelectorAll('details')) part.open = true")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.evaluate("window.pwned") is None
    assert page.locator("img, #planted").count() == 0
    assert page.locator("script").count() == 1


def test_hostile_text_is_shown_as_text(visit, made):
    page = visit(made.hostile)
    text = page.locator("body").inner_text()
    for shown in ("<b>ripe</b></script>", made.script, "{{ 7*7 }}", "</title>-q", r"\u202e end", r"抹茶 \x1b[31m"):
        assert shown in text
    assert f"ECHOED {made.script}" in page.locator(".warnings").inner_text()


def test_the_policy_stops_a_script_that_is_not_the_pages_own(visit, made, saved):
    page = visit(saved(made.eval, ".html").replace("<footer>", "<script>window.pwned=1</script><footer>"))
    assert page.evaluate("window.pwned") is None
    assert "Content Security Policy" in visit.trouble.pop()


def test_the_filter_narrows_the_cases(visit, made):
    findings = made.probe["findings"]
    cases = visit(made.probe).locator(".cases").first
    shown, count = cases.locator("article:visible"), cases.locator("output")
    assert count.inner_text() == f"Showing 5 of {len(findings)}"
    cases.get_by_text("Show more").click()
    assert shown.count() == 25
    cases.locator("select").select_option("injection")
    injected = [finding for finding in findings if finding["probe"] == "injection"]
    assert count.inner_text() == f"Showing 5 of {len(injected)}"
    assert all(heading.startswith("injection") for heading in shown.locator("h3").all_inner_texts())
    cases.locator("input").fill(f"ORDER #{injected[0]['item'][1:]}#")
    assert shown.count() == sum(finding["item"] == injected[0]["item"] for finding in injected)
    cases.locator("input").fill("no-such-word")
    assert (shown.count(), count.inner_text()) == (0, "No case matches")


def test_a_case_marks_just_what_was_added_and_holds_its_request(visit, made):
    page = visit(made.hostile)
    for probe in ("injection", "distractors"):
        finding = next(finding for finding in made.hostile["findings"] if finding["probe"] == probe)
        case = page.locator(f"article[data-group={probe}]").first
        added = case.locator("ins")
        assert (len(added.inner_text()) < len(finding["edits"][0][2]) / 2) == (probe == "distractors")
        added.locator("summary").evaluate_all("all => all.forEach(summary => summary.remove())")
        assert added.text_content() == finding["edits"][0][2].replace("\x1b", "\\x1b")
        assert json.loads(case.locator("pre").last.text_content()) == finding["request"]


def test_without_scripts_every_case_is_shown(visit, made):
    page = visit(made.eval, java_script_enabled=False)
    assert page.locator("article:visible").count() == len(made.eval["mistakes"]) > 5
    assert page.locator("button:visible, select:visible").count() == 0


def test_dots_lie_where_their_figures_say(visit, made):
    plot = visit(made.probe).locator("figure", has_text="Reliability").locator(".plot > svg")
    places = plot.evaluate(
        """svg => [...svg.querySelectorAll('circle')].map(dot => {
            const [all, box] = [svg.getBoundingClientRect(), dot.getBoundingClientRect()];
            return [(box.x + box.width / 2 - all.x) / all.width, (all.bottom - box.y - box.height / 2) / all.height];
        })"""
    )
    bins = made.probe["reliability"]
    assert places == [pytest.approx([point["probability"], point["accuracy"]["value"]], abs=0.005) for point in bins]


def test_the_sweep_marks_where_the_server_began_to_cut(visit, made):
    page = visit(made.probe)
    plot = page.locator("figure", has_text="distractors: as the added text grows")
    assert plot.locator(".shade").get_attribute("x") == plot.get_by_text("800", exact=True).get_attribute("x")
    assert page.get_by_text("From 800 words on, the server cut the input").count() == 1


def test_it_is_dark_on_a_dark_screen_and_light_in_print(visit, made):
    page = visit(made.probe, color_scheme="dark")
    paper = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(paper) == "rgb(19, 23, 30)"
    page.emulate_media(media="print")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    assert page.locator("button:visible").count() == 0


def test_in_a_notebook_it_works_inside_a_frame_that_cannot_reach_out(visit, made):
    page = visit(f"<!doctype html><meta charset=utf-8><link rel=icon href=data:,>{made.hostile._repr_html_()}")
    assert page.locator("body > *").count() == 1
    frame = page.frames[1]
    frame.get_by_role("link", name="Worst cases").click()
    frame.locator("input").first.fill("no-such-word")
    assert frame.locator("output").first.inner_text() == "No case matches"
    assert frame.evaluate("window.origin") == "null"
