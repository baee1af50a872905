import shutil

import pytest
from playwright.sync_api import sync_playwright

import sparsekt
from sparsekt.models.registry import DEFAULT_MODEL

ODD_NAMES = {"angles": "<script>alert(1)</script>", "decimals": "$x_1$", "multiplication": "分数"}


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


def test_the_page_works_in_a_browser(browser, quick_train, answers, tmp_path):
    log = answers.replace({"concepts": ODD_NAMES}, regex=True).assign(
        student='"></option><img src=x>' + answers.student
    )
    tracer = quick_train(log, DEFAULT_MODEL)
    sparsekt.write_report(tracer, log, tmp_path / "report.html")
    page, troubles = browser.new_page(viewport={"width": 360, "height": 700}, offline=True), []
    for event in "dialog", "pageerror":
        page.on(event, lambda trouble: troubles.append(trouble))
    page.on("request", lambda request: request.url.endswith("report.html") or troubles.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())

    assert f"{tracer.training.test.auc:.3f}" in page.inner_text("#summary")
    for section in "#class", "#relations":
        assert all(name in page.inner_text(section) for name in ODD_NAMES.values())
    page.select_option("#picker", index=3)
    assert page.locator("article:visible").count() == 1
    assert page.input_value("#picker") + " practised most" in page.inner_text("article:visible")
    assert page.locator("article:visible polyline").first.bounding_box()["width"] > 200
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not troubles


@pytest.mark.parametrize("model", ["dkt", "sparsekt-topk"])
@pytest.mark.parametrize("lacking", ["question", "concepts"])
def test_no_quality_is_claimed_from_training_answers(quick_train, answers, tmp_path, model, lacking):
    log = answers.drop(columns=[lacking, "timestamp"])
    sparsekt.write_report(quick_train(log, model, all_students=True), log, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "AUC" not in page
    assert "cannot show how good it is" in page
    assert ('id="relations"' in page) == (model != "dkt")


def test_a_log_of_one_answer(trained, answers, tmp_path):
    sparsekt.write_report(trained(DEFAULT_MODEL), answers.head(1), tmp_path / "report.html")
    assert "1 student · 1 answer ·" in (tmp_path / "report.html").read_text()


def test_the_page_stays_small_for_a_large_log_with_long_names(quick_train, tmp_path):
    answers = sparsekt.simulate(300, 12_000, 400, 100).answers
    log = answers.assign(**{column: "<" * 900 + answers[column] for column in ("student", "question", "concepts")})
    sparsekt.write_report(quick_train(log, DEFAULT_MODEL, epochs=1), log, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 1_000_000
